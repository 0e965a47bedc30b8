//! The step's side of `wit/`.

#![allow(missing_docs, unsafe_code, reason = "generated")]

wit_bindgen::generate!({
    path: "wit",
    world: "transform",
    with: {
        "keylane:sink/types@1.0.0": crate::bindings::keylane::sink1_0_0::types,
        "keylane:sink/log@1.0.0": crate::bindings::keylane::sink1_0_0::log,
    },
    additional_derives: [PartialEq],
    pub_export_macro: true,
    export_macro_name: "__export_transform",
    default_bindings_module: "keylane_sdk::step::bindings",
});
