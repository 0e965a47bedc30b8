//! Generates bindings from the WIT, for the languages whose own tools can't read it.

use std::path::Path;

use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_component::StringEncoding;

use crate::files::Files;
use crate::{Language, World};

const WIT: &str = include_str!("../wit/sink.wit");
const WIT_1_0: &str = include_str!("../wit/deps/sink-1.0.0/sink.wit");

/// The files of a `wit/` folder, with the newest package at `newest`.
pub(crate) fn wit(newest: &str) -> Files {
    vec![(newest.into(), WIT.into()), ("deps/sink-1.0.0/sink.wit".into(), WIT_1_0.into())]
}

fn resolve(world: World) -> anyhow::Result<(Resolve, WorldId)> {
    let mut resolve = Resolve::new();
    resolve.push_str("sink-1.0.0.wit", WIT_1_0)?;
    let package = resolve.push_str("sink.wit", WIT)?;
    let world = resolve.select_world(&[package], Some(world.name()))?;
    Ok((resolve, world))
}

/// The generated part of a language's `sdk/`.
pub(crate) fn generate(language: Language, world: World) -> anyhow::Result<Files> {
    let (mut generator, folder) = match language {
        Language::C => (wit_bindgen_c::Opts::default().build(), ""),
        Language::Go => {
            let format = wit_bindgen_go::Format::False;
            let pkg_name = Some("keylane/wit".into());
            (wit_bindgen_go::Opts { format, pkg_name, ..Default::default() }.build(), "wit/")
        }
        // A JavaScript plugin has a world of its own, in `sdk/wit`, which depends on keylane's packages.
        Language::Js if world == World::Sink => {
            let files = wit("deps/sink/sink.wit").into_iter();
            return Ok(files.map(|(path, bytes)| (Path::new("wit").join(path), bytes)).collect());
        }
        Language::Rust | Language::Python | Language::Js => return Ok(Files::new()),
    };
    let (mut resolve, world) = resolve(world)?;
    let mut files = wit_bindgen_core::Files::default();
    generator.generate(&mut resolve, world, &mut files)?;
    let file = |(name, bytes): (&str, &[u8])| {
        let is_source = !name.ends_with(".o");
        let bytes =
            if is_source { without_versions(&String::from_utf8_lossy(bytes)).into() } else { bytes.to_vec() };
        (format!("{folder}{}", without_versions(name)).into(), bytes)
    };
    Ok(files.iter().map(file).collect())
}

/// A generator that sees two versions of a package puts the version in every identifier. Plugins use those identifiers,
/// so they stay as they were. No interface is in two versions.
fn without_versions(source: &str) -> String {
    let mut source = source.to_owned();
    for prefix in ["keylane_sink_", "KEYLANE_SINK_"] {
        for version in ["1_0_0_", "1_1_0_"] {
            source = source.replace(&format!("{prefix}{version}"), prefix);
        }
    }
    source
}

/// Adds the world to a core module whose compiler doesn't support WIT.
pub(crate) fn embed(mut module: Vec<u8>, world: World) -> anyhow::Result<Vec<u8>> {
    let (resolve, world) = resolve(world)?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    Ok(module)
}
