//! Translates a Kafka Connect sink into a pipeline. It does no I/O. docs/reference/import.md has the rules.
//!
//! The translation follows a record through Kafka Connect: the consumer, the converters, each transform, and then the
//! connector. Each stage takes its own settings and adds to one draft. A setting that no stage took is reported.
//!
//! | module | job |
//! | --- | --- |
//! | `file` | Parses JSON and Java properties. |
//! | `settings`, `report` | Hand out each setting once, and collect the notes and variables. |
//! | `secrets` | Guesses which values are secrets. |
//! | `cloud` | Rewrites a connector of Confluent Cloud as the self-managed one. |
//! | `draft`, `key` | The pipeline so far, and what the transforms have made of a record. |
//! | `source` | The settings that every sink has: topics, the consumer, converters and errors. |
//! | `transforms`, `connectors` | One file for each transform and connector. `mod.rs` lists them. |
//! | `java` | Java's regular expressions and date patterns. |
//! | `yaml` | Prints the pipeline. |

mod cloud;
mod connectors;
mod draft;
mod file;
mod java;
mod key;
mod report;
mod secrets;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod transforms;
mod yaml;

pub use file::{File, SyntaxError};
pub use report::{Note, NoteKind, Variable};

use crate::draft::Draft;
use crate::report::Report;
use crate::settings::{Settings, Unread};

#[derive(Debug, serde::Serialize)]
pub struct Import {
    /// The pipeline's name, or `None` if the connector is of an unknown kind.
    pub pipeline: Option<String>,
    /// `None` if any setting is refused.
    pub yaml: Option<String>,
    pub variables: Vec<Variable>,
    pub notes: Vec<Note>,
}

/// `worker` has the settings of the worker that ran the connector. `default_name` is for a connector's config alone,
/// which may have no name.
pub fn import(connector: File, worker: Option<File>, default_name: &str) -> Import {
    let report = Report::default();
    let connector = Unread::new(connector, "");
    let worker = worker.map(|worker| Unread::new(worker, "worker:"));
    let worker = worker.as_ref().map(|worker| Settings::new(worker, &report));
    let draft = translate(&Settings::new(&connector, &report), worker.as_ref(), default_name);

    let (notes, variables) = report.finish();
    let is_refused = notes.iter().any(|note| note.kind == NoteKind::Refused);
    let pipeline = draft.as_ref().map(|draft| draft.name.clone());
    let yaml = draft.filter(|_| !is_refused).map(|draft| draft.into_yaml(&variables));
    Import { pipeline, yaml, variables, notes }
}

fn translate(settings: &Settings<'_>, worker: Option<&Settings<'_>>, default_name: &str) -> Option<Draft> {
    let class = settings.required("connector.class")?;
    let connector = connectors::find(settings, cloud::rewrite(settings, &class).unwrap_or(&class))?;
    let mut draft = Draft::new(connector.target);
    source::read(settings, worker, default_name, &mut draft);
    transforms::read(settings, &mut draft);
    (connector.read)(settings, &mut draft);

    if let Some(identity) = &draft.identity {
        settings.assume(identity);
    }
    for key in settings.take_rest() {
        settings.warn(
            &key,
            "not translated, because keylane knows no such setting of this connector. Kafka Connect ignores a \
             setting that the connector lacks, so check whether your version has it",
        );
    }
    if let Some(worker) = worker {
        worker.unneeded(&["*"], "these configure the worker itself");
    }
    Some(draft)
}
