//! Golden files: everything that a command prints, compared with a saved copy.
//!
//! After you change a message, run `INSTA_UPDATE=always scripts/test --test golden` and read the diff as a user would.

mod configuration;
mod help;
mod import;
mod kafka;
mod plugin;
mod samples;
mod store;
mod terminal;
