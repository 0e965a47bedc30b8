//! Generates bindings from the WIT, for the languages whose own tools can't read it.

use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_component::StringEncoding;

use crate::Language;
use crate::files::Files;

pub(crate) const WIT: &str = include_str!("../wit/sink.wit");

fn world() -> anyhow::Result<(Resolve, WorldId)> {
    let mut resolve = Resolve::new();
    let package = resolve.push_str("sink.wit", WIT)?;
    let world = resolve.select_world(&[package], None)?;
    Ok((resolve, world))
}

/// The generated part of a language's `sdk/`.
pub(crate) fn generate(language: Language) -> anyhow::Result<Files> {
    let (mut generator, folder) = match language {
        Language::C => (wit_bindgen_c::Opts::default().build(), ""),
        Language::Go => {
            let format = wit_bindgen_go::Format::False;
            let pkg_name = Some("keylane/wit".into());
            (wit_bindgen_go::Opts { format, pkg_name, ..Default::default() }.build(), "wit/")
        }
        Language::Rust | Language::Python | Language::Js => return Ok(Files::new()),
    };
    let (mut resolve, world) = world()?;
    let mut files = wit_bindgen_core::Files::default();
    generator.generate(&mut resolve, world, &mut files)?;
    Ok(files.iter().map(|(name, bytes)| (format!("{folder}{name}").into(), bytes.to_vec())).collect())
}

/// Adds the world to a core module whose compiler doesn't support WIT.
pub(crate) fn embed(mut module: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    let (resolve, world) = world()?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    Ok(module)
}
