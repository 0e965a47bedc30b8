//! Writes a proposal as a pipeline's file, with its evidence in comments.

use keylane_core::text::one_line;
use keylane_formats::Format;

use crate::connections::Connections;
use crate::proposal::{Choice, Proposal};

const COMMENT_WIDTH: usize = 110;

#[derive(Default)]
struct Yaml(String);

/// The part of the pipeline that says where Kafka and the store are.
pub fn probe_yaml(connections: &Connections) -> String {
    let mut yaml = Yaml::default();
    yaml.source(connections);
    yaml.store(connections);
    yaml.0
}

/// `introduction` has the sentences for the top of the file.
pub fn pipeline_yaml(
    introduction: &[String],
    connections: &Connections,
    format: &Choice<Format>,
    key_format: Option<Format>,
    proposal: &Proposal,
) -> String {
    let mut yaml = Yaml::default();
    introduction.iter().for_each(|sentence| yaml.comment(0, sentence));
    yaml.source(connections);
    yaml.choice(1, "format", format, format.value.name());
    if let Some(format) = key_format {
        yaml.set(1, "key_format", format.name());
    }
    if let Some(field) = &proposal.key_field {
        yaml.set(1, "key_field", &literal(field));
    }
    if proposal.ignores_tombstones {
        yaml.set(1, "tombstones", "ignore");
    }
    if let Some(field) = proposal.wrap {
        yaml.set(0, "transform", &format!("[{{ wrap: {field} }}]"));
    }
    yaml.store(connections);
    yaml.set(0, "plugin", "");
    yaml.set(1, "use", "table");
    yaml.set(1, "config", "");
    yaml.choice(2, "table", &proposal.table, &literal(&proposal.table.value));
    if proposal.evolves {
        yaml.set(2, "schema", "evolve");
    }
    yaml.choice(2, "key", &proposal.key, &list(&proposal.key.value));
    if !proposal.columns.is_empty() {
        yaml.set(2, "columns", "");
        proposal.columns.iter().for_each(|(column, selector)| yaml.set(3, column, &literal(selector)));
    }
    yaml.choice(2, "version", &proposal.version, &list(&proposal.version.value));
    yaml.choice(2, "mode", &proposal.mode, proposal.mode.value);
    if proposal.appends {
        yaml.set(2, "write", "append");
    }
    yaml.0
}

impl Yaml {
    fn source(&mut self, Connections { name, brokers, topic, kafka, registry, .. }: &Connections) {
        self.set(0, "name", &scalar(name));
        self.set(0, "source", "");
        self.set(1, "brokers", &scalar(brokers));
        self.set(1, "topics", &format!("[{}]", scalar(topic)));
        for (section, settings) in [("kafka", kafka), ("schema_registry", registry)] {
            if !settings.is_empty() {
                self.set(1, section, "");
                settings.iter().for_each(|(name, value)| self.set(2, name, &scalar(value)));
            }
        }
    }

    fn store(&mut self, connections: &Connections) {
        self.set(0, "store", "");
        self.set(1, "url", &scalar(&connections.store));
    }

    fn choice<T>(&mut self, depth: usize, key: &str, choice: &Choice<T>, value: &str) {
        self.comment(depth, &choice.evidence.join(" "));
        choice.warnings.iter().for_each(|warning| self.comment(depth, &format!("WARNING: {warning}")));
        self.set(depth, key, value);
    }

    fn set(&mut self, depth: usize, key: &str, value: &str) {
        self.0 += format!("{}{}: {value}", "  ".repeat(depth), scalar(key)).trim_end();
        self.0.push('\n');
    }

    /// `text` may quote names from records, which must not end the comment.
    fn comment(&mut self, depth: usize, text: &str) {
        let start = "  ".repeat(depth) + "#";
        let mut width = 0;
        for word in one_line(text).split_whitespace() {
            if width == 0 || width + word.len() >= COMMENT_WIDTH {
                self.0.extend([if width == 0 { "" } else { "\n" }, start.as_str()]);
                width = start.len();
            }
            self.0.extend([" ", word]);
            width += 1 + word.len();
        }
        self.0.extend((width > 0).then_some('\n'));
    }
}

fn list(items: &[String]) -> String {
    format!("[{}]", items.iter().map(|item| literal(item)).collect::<Vec<_>>().join(", "))
}

/// Text from a record or a table, in which `${` must not start a reference.
fn literal(text: &str) -> String {
    scalar(&text.replace("${", "$${"))
}

/// Quotes `text` unless YAML reads it as that same text, also inside a list.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && !text.ends_with(' ')
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "._- ".contains(character))
        && !["null", "true", "false"].contains(&text.to_lowercase().as_str());
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}
