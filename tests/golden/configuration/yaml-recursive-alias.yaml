source: &source
  kafka: *source
