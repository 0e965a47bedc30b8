//! The host's side of `wit/`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "sink",
    imports: { "keylane:sink/sql": async, "keylane:sink/rows": async, "keylane:sink/schema": async, "keylane:sink/http.send": async, "keylane:sink/redis.send": async },
    exports: { default: async },
});

pub use self::keylane::sink1_0_0::{http, log, sql, types};

/// The world of a transform step, which shares its imports with `sink`.
pub mod transform {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "transform",
        exports: { default: async },
        with: { "keylane:sink/types": crate::bindings::types, "keylane:sink/log": crate::bindings::log },
    });

    pub use self::exports::keylane::sink1_1_0::step;
}
pub use self::keylane::sink1_1_0::{check, fence, redis, rows, schema};
