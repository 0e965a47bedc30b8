//! The folders that a build generates in a project.

use std::path::Path;

use anyhow::ensure;

use crate::files::{sdk, write};
use crate::{Language, World, bindings};

/// The `.gitignore` of a generated folder. A build overwrites a folder only if it has this file.
const GENERATED: &str = "# `keylane plugin build` writes this folder, and overwrites any change.\n*\n";

/// Writes `wit/` and `sdk/`.
pub(crate) fn write_generated(project: &Path, language: Language, world: World) -> anyhow::Result<()> {
    let sdk = [sdk(language, world), bindings::generate(language, world)?].concat();
    for (name, files) in [("wit", bindings::wit("sink.wit")), ("sdk", sdk)] {
        let folder = project.join(name);
        let is_ours = std::fs::read_to_string(folder.join(".gitignore"))
            .is_ok_and(|text| text.contains("keylane plugin build"));
        ensure!(
            is_ours || !folder.exists(),
            "`keylane plugin build` generates the folder `{name}`, and would overwrite yours; rename your folder"
        );
        write(&folder, [vec![(".gitignore".into(), GENERATED.into())], files].concat())?;
    }
    Ok(())
}
