//! Checks that the documentation is true: its commands print what it shows, and its links and paths exist.

mod links;
mod markdown;
mod walkthroughs;
