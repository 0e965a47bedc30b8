//! Values that don't fit, rows that the database rejects, and foreign keys.

pub fn run() {
    println!("{}", crate::BINARY);
}
