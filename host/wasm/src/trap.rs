//! Says why a call was stopped, in the plugin's own words where it left any.

use keylane_core::text::clip;
use wasmtime::{FrameInfo, WasmBacktrace};

use crate::log::MAX_LINE_BYTES;

const MAX_FRAMES: usize = 12;
const MAX_NAME_BYTES: usize = 120;

/// The frames between a plugin's mistake and its trap, by the start of their names.
const MACHINERY: &[&str] =
    &["__", "abort", "core::panicking", "rust_", "std::panicking", "std::process", "std::sys"];

/// `last_words` are what the call wrote to standard error, or else the last error that it logged.
pub(crate) fn explain(call: &str, trap: &wasmtime::Error, last_words: &str) -> String {
    let cause = clip(&trap.root_cause().to_string(), MAX_LINE_BYTES);
    let mut lines = vec![format!("the plugin was stopped in {call}: {cause}")];
    lines.extend(Some(both_ends(last_words.trim())).filter(|words| !words.is_empty()));
    // Python, JavaScript and Go print a stack of their own, which says more than their runtimes' frames.
    if last_words.trim().lines().count() <= 2 {
        let frames = trap.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
        let names = frames.iter().filter_map(FrameInfo::func_name).map(demangle);
        let own = names.skip_while(|name| MACHINERY.iter().any(|start| name.starts_with(start)));
        lines.extend(own.take(MAX_FRAMES).map(|name| format!("  in {}", clip(&name, MAX_NAME_BYTES))));
    }
    lines.join("\n")
}

fn demangle(name: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(name))
}

/// Go puts its message before the stack, and Python after it.
fn both_ends(text: &str) -> String {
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
    fn long_last_words_keep_their_start_and_their_end() {
        let words = format!("first\n{}last\n", "é frame\n".repeat(5_000));
        let told = explain("`write`", &wasmtime::Error::msg("unreachable"), &words);
        assert!(told.starts_with("the plugin was stopped in `write`: unreachable\nfirst\n"), "{told}");
        assert!(told.ends_with("last") && told.len() < MAX_LINE_BYTES + 100, "{told}");
    }
}
