//! For a sink that gives each topic a target of its own.

use crate::draft::Draft;
use crate::yaml::Map;

/// Adds the steps that make `{topic}` give each topic's new name.
pub fn rename_topics(names: &[(&str, &str)], draft: &mut Draft) -> Result<(), &'static str> {
    for (index, &(topic, name)) in names.iter().enumerate().filter(|(_, (topic, name))| topic != name) {
        if name.is_empty()
            || name.contains(['$', '{', '}'])
            || names[index + 1..].iter().any(|(later, its_name)| *later == name && later != its_name)
        {
            return Err(
                "a target has the name of another topic, no name, or a `$` or a brace; use a pipeline for each topic",
            );
        }
        draft.steps.push(Map::of("route", Map::of("match", regex_lite::escape(topic)).with("to", name)));
        draft.is_routed = true;
    }
    Ok(())
}
