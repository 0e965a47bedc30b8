//! What incidents cost, beside a clean run. docs/reference/performance.md has the method.
//!
//! Arguments choose benchmarks by name. With no arguments, all run.

mod bad_rows;
mod long_queues;
mod many_held;
mod pruning;
mod verify;

const BINARY: &str = env!("CARGO_BIN_EXE_keylane");

const BENCHMARKS: &[(&str, fn())] = &[
    ("bad-rows", bad_rows::run),
    ("many-held", many_held::run),
    ("long-queues", long_queues::run),
    ("pruning", pruning::run),
    ("verify", verify::run),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    for (name, run) in BENCHMARKS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            println!("## {name}");
            run();
        }
    }
}
