//! The breaker in a whole engine, against targets that fail in different ways.
