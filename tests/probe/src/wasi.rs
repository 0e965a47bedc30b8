//! What a plugin can do through WASI alone.

use keylane_sdk::http::Uri;
use wasip2::http::outgoing_handler::{self, OutgoingRequest};
use wasip2::http::types::{Fields, Method, Scheme};

/// Posts an empty body through `wasi:http`, and waits for the answer.
pub fn post(url: &str, headers: &[(&str, &str)]) {
    let (url, fields): (Uri, _) = (url.parse().unwrap(), Fields::new());
    for (name, value) in headers.iter().chain([&("content-length", "0")]) {
        fields.append(name, value.as_bytes()).unwrap();
    }
    let request = OutgoingRequest::new(fields);
    request.set_method(&Method::Post).unwrap();
    request.set_scheme(Some(&Scheme::Http)).unwrap();
    request.set_authority(url.authority().map(|authority| authority.as_str())).unwrap();
    request.set_path_with_query(Some(url.path())).unwrap();
    if let Ok(pending) = outgoing_handler::handle(request, None) {
        pending.subscribe().block();
    }
}

/// Writes 100 MB to standard output.
pub fn print() {
    let (stdout, lines) = (wasip2::cli::stdout::get_stdout(), "printed\n".repeat(500));
    (0..25_000).for_each(|_| stdout.blocking_write_and_flush(lines.as_bytes()).unwrap());
}
