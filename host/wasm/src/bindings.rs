//! The host's side of `wit/`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "sink",
    imports: { "keylane:sink/sql": async, "keylane:sink/http.send": async },
    exports: { default: async },
});

pub use self::keylane::sink1_0_0::{http, log, sql, types};
