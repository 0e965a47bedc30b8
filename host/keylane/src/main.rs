//! The `keylane` binary. Each command parses its arguments, calls the libraries, and prints the result.

mod cli;
mod commands;
mod console;
mod signals;

use std::ffi::{c_int, c_long};
use std::io::Write;

use clap::Parser;
use keylane_config::StartupError;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long the allocator keeps freed memory. With its default of a second, a busy pipeline's peak is a tenth higher.
const PURGE_DELAY_MS: c_long = 100;

fn main() {
    #[allow(unsafe_code)]
    // SAFETY: there is no other thread yet.
    unsafe {
        // mysql_async pools 128 buffers, and each grows to the largest statement that it has carried. Only this
        // environment variable can limit their size.
        std::env::set_var("MYSQL_ASYNC_BUFFER_SIZE_CAP", "65536");
        mimalloc::sys::mi_option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    }
    run();
}

#[tokio::main]
async fn run() {
    let cli = cli::Cli::parse();
    console::start_logging(cli.log_level(), cli.log_format);
    let log_format = cli.log_format;
    let code = match commands::dispatch(cli).await {
        Ok(()) => 0,
        Err(error) => {
            console::report(&error, log_format);
            if error.is::<StartupError>() { 2 } else { 1 }
        }
    };
    // Returning would drop the Kafka clients, which blocks while their broker is unavailable.
    exit(code);
}

/// Ends the process without running exit handlers. OpenSSL's handler frees memory that librdkafka's threads are still
/// using, and the process would die of SIGSEGV.
#[allow(unsafe_code)]
fn exit(code: c_int) -> ! {
    // SAFETY: this is POSIX's declaration, and any thread may call it at any time.
    unsafe extern "C" {
        safe fn _exit(code: c_int) -> !;
    }
    let _ = std::io::stdout().flush();
    _exit(code)
}
