//! What a project builds: a plugin or a transform step.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, bail};
use serde_json::Value;

/// A step's project has this file, with its world. Nothing else tells it from a plugin's project in every language.
const MARKER: &str = "keylane.json";

/// A world of the WIT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum World {
    Sink,
    Transform,
}

impl World {
    /// The world of the project in `folder`.
    pub fn of(folder: &Path) -> anyhow::Result<Self> {
        let text = match std::fs::read_to_string(folder.join(MARKER)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::Sink),
            read => read.with_context(|| format!("can't read {MARKER}"))?,
        };
        let marker: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{MARKER} is not JSON"))?;
        let name = match &marker["world"] {
            Value::Null => return Ok(Self::Sink),
            name => name.as_str().unwrap_or_default(),
        };
        match [Self::Sink, Self::Transform].into_iter().find(|world| world.name().eq_ignore_ascii_case(name))
        {
            Some(world) => Ok(world),
            None => bail!("`world` in {MARKER} must be \"sink\" or \"transform\""),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sink => "sink",
            Self::Transform => "transform",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marker_makes_a_project_a_step() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(World::of(folder.path()).unwrap(), World::Sink);
        let world = |text: &str| {
            std::fs::write(folder.path().join(MARKER), text).unwrap();
            World::of(folder.path()).map_err(|error| error.to_string())
        };
        assert_eq!(world("\u{feff}{\r\n\"world\": \"Transform\"}\r\n"), Ok(World::Transform));
        assert_eq!(world(r#"{"name": "a file of the user's own"}"#), Ok(World::Sink));
        assert!(world(r#"{"world": "step"}"#).unwrap_err().contains("must be"));
        assert_eq!(world("world: transform"), Err("keylane.json is not JSON".into()));
    }
}
