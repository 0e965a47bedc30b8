//! The plugin's side of `wit/`.

#![allow(missing_docs, unsafe_code, reason = "generated")]

wit_bindgen::generate!({
    path: "wit",
    world: "sink",
    generate_all,
    additional_derives: [PartialEq],
    pub_export_macro: true,
    export_macro_name: "__export_sink",
    default_bindings_module: "keylane_sdk::bindings",
});
