//! Explains why a call trapped or timed out, with the plugin's own error output if there is any.

use keylane_core::text::clip;
use wasmtime::{FrameInfo, WasmBacktrace};

use crate::log::MAX_LINE_BYTES;

const MAX_FRAMES: usize = 12;
const MAX_NAME_BYTES: usize = 120;

/// Name prefixes of the runtime's frames between a plugin's bug and its trap.
const RUNTIME_FRAMES: &[&str] =
    &["__", "abort", "core::panicking", "rust_", "std::panicking", "std::process", "std::sys"];

/// `error_output` is the call's standard error, or else the last error that it logged.
pub(crate) fn explain(call: &str, trap: &wasmtime::Error, error_output: &str) -> String {
    let cause = clip(&trap.root_cause().to_string(), MAX_LINE_BYTES);
    let mut lines = vec![format!("the plugin was stopped in {call}: {cause}")];
    lines.extend(Some(clip_middle(error_output.trim())).filter(|words| !words.is_empty()));
    // Python, JavaScript and Go print their own stack trace, which is more useful than their runtimes' WASM
    // frames.
    if error_output.trim().lines().count() <= 2 {
        let frames = trap.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
        let names = frames.iter().filter_map(FrameInfo::func_name).map(demangle);
        let own = names.skip_while(|name| RUNTIME_FRAMES.iter().any(|start| name.starts_with(start)));
        lines.extend(own.take(MAX_FRAMES).map(|name| format!("  in {}", clip(&name, MAX_NAME_BYTES))));
    }
    lines.join("\n")
}

fn demangle(name: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(name))
}

/// Keeps the start and the end of a long text, because Go prints its message before the stack trace and
/// Python after it.
fn clip_middle(text: &str) -> String {
    if text.len() <= MAX_LINE_BYTES {
        return text.to_owned();
    }
    let tail = text.ceil_char_boundary(text.len() - MAX_LINE_BYTES / 2);
    clip(text, MAX_LINE_BYTES / 2) + &text[tail..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_error_output_keeps_its_start_and_its_end() {
        let words = format!("first\n{}last\n", "é frame\n".repeat(5_000));
        let explanation = explain("`write`", &wasmtime::Error::msg("unreachable"), &words);
        assert!(
            explanation.starts_with("the plugin was stopped in `write`: unreachable\nfirst\n"),
            "{explanation}"
        );
        assert!(explanation.ends_with("last") && explanation.len() < MAX_LINE_BYTES + 100, "{explanation}");
    }
}
