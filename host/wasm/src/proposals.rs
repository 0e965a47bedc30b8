//! Explains why the engine refuses a file: it is damaged, or it uses a WebAssembly proposal that the engine lacks.

use wasmparser::{Validator, WasmFeatures};

/// What the engine has, with the Cargo features that keylane gives wasmtime.
const SUPPORTED: WasmFeatures = (WasmFeatures::WASM3.union(WasmFeatures::COMPONENT_MODEL))
    .difference(WasmFeatures::GC_TYPES)
    .difference(WasmFeatures::EXCEPTIONS)
    .difference(WasmFeatures::THREADS);

/// `error` is the engine's reason for refusing `wasm`.
pub(crate) fn explain(wasm: &[u8], error: &wasmtime::Error) -> String {
    if let Err(damage) = validate(wasm, WasmFeatures::all()) {
        return format!("the file is damaged or truncated: {damage}");
    }
    match &missing(wasm)[..] {
        [] => format!("it is valid WebAssembly, but keylane's engine can't compile it: {error:#}"),
        names => format!(
            "it is valid WebAssembly, but it uses what keylane's engine doesn't support: {}. Build it without that",
            names.join(", ")
        ),
    }
}

fn validate(wasm: &[u8], features: WasmFeatures) -> Result<(), String> {
    Validator::new_with_features(features).validate_all(wasm).map(drop).map_err(|error| error.to_string())
}

/// The unsupported proposals without which the valid file `wasm` would be invalid.
fn missing(wasm: &[u8]) -> Vec<String> {
    let unsupported = WasmFeatures::all().difference(SUPPORTED);
    let mut needed = WasmFeatures::all();
    for (_, proposal) in unsupported.iter_names() {
        if validate(wasm, needed.difference(proposal)).is_ok() {
            needed.remove(proposal);
        }
    }
    let has_exceptions = needed.intersects(WasmFeatures::EXCEPTIONS | WasmFeatures::LEGACY_EXCEPTIONS);
    let name = |(flag, proposal): (&str, WasmFeatures)| match proposal {
        // One flag covers every reference that the engine would have to collect.
        WasmFeatures::GC_TYPES if validate(wasm, needed.difference(WasmFeatures::GC)).is_err() => {
            Some("garbage collection (WasmGC)".to_owned())
        }
        WasmFeatures::GC_TYPES if has_exceptions => None,
        WasmFeatures::GC_TYPES => Some("`externref`, which needs garbage collection (WasmGC)".to_owned()),
        WasmFeatures::EXCEPTIONS if needed.contains(WasmFeatures::LEGACY_EXCEPTIONS) => None,
        WasmFeatures::EXCEPTIONS => Some("exceptions".to_owned()),
        WasmFeatures::THREADS => Some("threads (shared memory and atomics)".to_owned()),
        _ => Some(flag.to_lowercase().replace("cm_", "the component model's ").replace('_', " ")),
    };
    needed.intersection(unsupported).iter_names().filter_map(name).collect()
}

#[cfg(test)]
mod tests {
    use crate::Runtime;

    const MODULE: &[u8] = b"\0asm\x01\0\0\0";
    const COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    fn section(id: u8, content: &[u8]) -> Vec<u8> {
        [&[id, u8::try_from(content.len()).unwrap()], content].concat()
    }

    /// A module with one function, which has no parameters, results or locals.
    fn function(instructions: &[u8]) -> Vec<u8> {
        let length = u8::try_from(instructions.len() + 2).unwrap();
        let code = section(10, &[&[1, length, 0], instructions, &[0x0b]].concat());
        [MODULE, &section(1, &[1, 0x60, 0, 0]), &section(3, &[1, 0]), &code].concat()
    }

    fn refusal(runtime: &Runtime, wasm: &[u8]) -> String {
        runtime.compile(wasm).err().unwrap().to_string()
    }

    #[test]
    fn a_valid_file_is_told_which_proposal_is_missing() {
        let runtime = Runtime::new(None).unwrap();
        let struct_type = section(1, &[1, 0x5f, 0]);
        let shared_memory = section(5, &[1, 3, 1, 1]);
        let cases = [
            // try_table end
            (function(&[0x1f, 0x40, 0, 0x0b]), "exceptions"),
            // ref.null exn, throw_ref
            (function(&[0xd0, 0x69, 0x0a]), "exceptions"),
            // try catch_all end
            (function(&[0x06, 0x40, 0x19, 0x0b]), "legacy exceptions"),
            // Four i64.const, i64.add128, and two drops
            (function(&[0x42, 0, 0x42, 0, 0x42, 0, 0x42, 0, 0xfc, 19, 0x1a, 0x1a]), "wide arithmetic"),
            // ref.null extern, drop
            (function(&[0xd0, 0x6f, 0x1a]), "`externref`, which needs garbage collection (WasmGC)"),
            ([MODULE, &struct_type].concat(), "garbage collection (WasmGC)"),
            ([MODULE, &shared_memory].concat(), "threads (shared memory and atomics)"),
            ([MODULE, &section(5, &[1, 8, 1, 0])].concat(), "custom page sizes"),
            (
                [MODULE, &struct_type, &shared_memory].concat(),
                "threads (shared memory and atomics), garbage collection (WasmGC)",
            ),
        ];
        for (module, names) in cases {
            for wasm in [[COMPONENT, &section(1, &module)].concat(), module] {
                let refusal = refusal(&runtime, &wasm);
                assert!(refusal.contains(&format!("doesn't support: {names}. Build")), "{names}: {refusal}");
            }
        }
    }

    #[test]
    fn a_truncated_file_is_damaged_whatever_it_uses() {
        let module = function(&[0x1f, 0x40, 0, 0x0b]);
        let refusal = refusal(&Runtime::new(None).unwrap(), &module[..module.len() - 1]);
        assert!(refusal.starts_with("the file is damaged or truncated: "), "{refusal}");
    }
}
