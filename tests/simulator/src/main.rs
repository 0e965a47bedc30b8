//! Long runs of the simulator.

use std::process::ExitCode;

use clap::Parser;

/// Runs keylane's rules through seeded schedules of faults, and stops at the first violation.
#[derive(Parser)]
struct Arguments {
    /// How many schedules to run
    #[arg(default_value_t = 1_000_000)]
    schedules: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Print every step of this one seed
    #[arg(long, value_name = "SEED")]
    trace: Option<u64>,
}

fn main() -> ExitCode {
    let Arguments { schedules, from, trace } = Arguments::parse();
    if let Some(seed) = trace {
        println!("{}", keylane_simulator::trace(seed));
        return ExitCode::SUCCESS;
    }
    match keylane_simulator::explore(from..from.saturating_add(schedules)) {
        Ok(coverage) => {
            println!("{coverage}\nno violation in {schedules} schedules");
            ExitCode::SUCCESS
        }
        Err(counterexample) => {
            println!("{counterexample}");
            ExitCode::FAILURE
        }
    }
}
