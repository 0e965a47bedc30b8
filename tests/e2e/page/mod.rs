//! The web page in a real browser, signed in with the admin token.
