//! The host's side of `wit/sink.wit`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "sink",
    imports: { "keylane:sink/sql": async },
    exports: { default: async },
});

pub use self::keylane::sink::{log, sql, types};
