//! `keylane run --dry-run`.

use std::sync::Arc;

use keylane_config::Part;
use keylane_core::Message;
use keylane_core::text::one_line;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::preview::{Preview, latest_messages};
use keylane_runtime::source::Lines;
use serde::Serialize;

use super::run::load;
use crate::cli::Run;
use crate::console;

const DEFAULT_LIMIT: u16 = 10;

#[derive(Serialize)]
struct Line<'a> {
    pipeline: &'a str,
    #[serde(flatten)]
    record: &'a Preview,
}

pub async fn run(arguments: Run, json: bool) -> anyhow::Result<()> {
    let parts: &[Part] =
        if arguments.input.is_some() { &[Part::Plugin] } else { &[Part::Kafka, Part::Plugin] };
    for definition in load(&arguments, parts).await? {
        let pipeline = &definition.config.name;
        let mut count = 0;
        for message in messages(&definition, &arguments).await? {
            let records = definition
                .decoding
                .decode(&message)
                .await
                .map_err(|failure| definition.startup_error(failure))?;
            for record in records.iter().map(Preview::of) {
                count += 1;
                console::print(if json {
                    serde_json::to_string(&Line { pipeline, record: &record })?
                } else {
                    describe(&record)
                })?;
            }
        }
        if !json {
            console::print(format!(
                "{pipeline}: showed {}, and wrote nothing",
                console::count(count, "record")
            ))?;
        }
    }
    Ok(())
}

async fn messages(definition: &PipelineDefinition, arguments: &Run) -> anyhow::Result<Vec<Arc<Message>>> {
    let limit = arguments.limit.unwrap_or(DEFAULT_LIMIT).into();
    let Some(file) = &arguments.input else {
        return Ok(latest_messages(definition, limit)
            .await
            .map_err(|failure| definition.startup_error(failure))?);
    };
    let mut lines = Lines::open_as(file, arguments.input_format.form, definition.plugin.contract())?;
    std::iter::from_fn(|| lines.next_message().transpose())
        .take(limit)
        .map(|message| message.map(Arc::new))
        .collect()
}

fn describe(record: &Preview) -> String {
    let Preview { topic, partition, offset, outcome, .. } = record;
    let details = [
        ("key", record.key.clone()),
        ("version", record.version.as_ref().map(|parts| parts.join(", "))),
        ("topic", record.routed_topic.clone()),
        ("table", record.source_table.clone()),
        ("value", record.value.as_ref().map(ToString::to_string)),
        ("before", record.before.as_ref().map(ToString::to_string)),
        ("error", record.error.clone()),
    ];
    let lines =
        details.into_iter().filter_map(|(name, text)| Some(format!("  {name:<8} {}\n", one_line(&text?))));
    format!("{}/{partition} offset {offset}: {outcome}\n{}", one_line(topic), lines.collect::<String>())
}
