//! `keylane demo`: sends the same events through an unguarded consumer and through a real pipeline.

mod events;
mod unguarded;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use keylane_config::{Part, StartupError, Topics};
use keylane_core::OutcomeCounts;
use keylane_runtime::admin::Admin;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::kafka::{EmbeddedBroker, Producer};
use keylane_runtime::pipeline::Pipeline;
use keylane_runtime::source::{KafkaSource, Lines, Source};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::events::{ORDERS, STATUSES};
use super::produce::for_each_line;
use crate::console;

const PIPELINE: &str = include_str!("pipeline.yaml");
const TOPIC: &str = "order-events";
const PARTITIONS: i32 = 3;
const UNGUARDED_TABLE: &str = "orders_unguarded";
const GUARDED_TABLE: &str = "orders";

/// With `--watch`, `watch` is the address of the web page.
pub async fn run(keep: Option<PathBuf>, watch: Option<&str>, json: bool) -> anyhow::Result<()> {
    let admin = watch.map(Admin::bind).transpose()?;
    let temporary = tempfile::tempdir()?;
    let folder = keep.as_deref().unwrap_or(temporary.path());
    if keep.is_some() {
        std::fs::create_dir(folder)
            .map_err(|error| StartupError::Setup(format!("can't create {}: {error}", folder.display())))?;
    }
    let file = folder.join("pipeline.yaml");
    let events = folder.join("events.jsonl");
    std::fs::write(&file, PIPELINE)?;
    std::fs::write(
        &events,
        events::generate(0).into_iter().map(|(_, event)| event + "\n").collect::<String>(),
    )?;
    let mut database = rusqlite::Connection::open(folder.join("shop.db"))?;
    for table in [UNGUARDED_TABLE, GUARDED_TABLE] {
        database.execute_batch(&format!(
            "CREATE TABLE {table} (order_id INTEGER PRIMARY KEY, version INTEGER, status TEXT)"
        ))?;
    }

    let broker = EmbeddedBroker::start(TOPIC, PARTITIONS)?;
    let mut pipeline = PipelineDefinition::load(&file, &[Part::Store, Part::Plugin]).await?;
    let source = &mut pipeline.config.source;
    source.brokers = broker.address.clone();
    source.topics = Topics::Named(vec![TOPIC.into()]);
    source.group = "orders".into();

    if let Some(admin) = admin {
        return watch::run(pipeline, admin, json).await;
    }
    let producer = Producer::new(source)?;
    let lines = Lines::open(&events, pipeline.plugin.contract())?;
    let sent =
        for_each_line(&pipeline, lines, |line| producer.send_message(TOPIC, None, &line.message)).await?;
    producer.flush()?;
    if !json {
        console::print(format!(
            "{ORDERS} orders are each created, paid and shipped. Because of producer retries, Kafka now has {sent} events.\n\
             Some are duplicates, and some are out of order. Two consumers each write them to their own table…\n"
        ))?;
    }
    unguarded::consume(&broker.address, TOPIC, sent, &mut database)?;
    let source: Arc<dyn Source> = Arc::new(KafkaSource { until_caught_up: true });
    let pipeline = Pipeline::new(pipeline);
    pipeline.run(&source, false, None, &CancellationToken::new()).await?;

    let unguarded = count_wrong(&database, UNGUARDED_TABLE)?;
    let guarded = count_wrong(&database, GUARDED_TABLE)?;
    match json {
        true => console::print(
            json!({ "orders": ORDERS, "events": sent, "unguarded_wrong": unguarded, "keylane_wrong": guarded }),
        )?,
        false => console::print(report(unguarded, guarded, pipeline.monitor.counts(), keep.as_deref()))?,
    }
    Ok(())
}

/// Counts the orders that are missing, or that don't have their final status.
fn count_wrong(database: &rusqlite::Connection, table: &str) -> rusqlite::Result<i64> {
    let sql = format!("SELECT {ORDERS} - COUNT(*) FROM {table} WHERE status = ?");
    database.query_row(&sql, [STATUSES.last()], |row| row.get(0))
}

fn report(unguarded: i64, guarded: i64, counts: OutcomeCounts, keep: Option<&Path>) -> String {
    let OutcomeCounts { applied, duplicate, stale, superseded, .. } = counts;
    let yaml: String = PIPELINE.lines().map(|line| format!("  {line}\n")).collect();
    let (folder, first_step) = match keep {
        Some(folder) => (folder.display().to_string(), ""),
        None => (
            "shop".to_owned(),
            "  keylane demo --keep shop      # keep the files, then send the events again:\n",
        ),
    };
    format!(
        "  an unguarded consumer  {unguarded:>4} of {ORDERS} rows wrong\n  \
         keylane                {guarded:>4} of {ORDERS} rows wrong\n\n\
         A wrong row is an order that was shipped, and that the table shows as created or paid.\n\
         keylane applied {applied} events, and skipped {duplicate} duplicate, {stale} stale and {superseded} superseded events.\n\
         This is the whole pipeline:\n\n{yaml}\n\
         Try next:\n{first_step}  \
         keylane run {folder}/pipeline.yaml --input {folder}/events.jsonl\n\
         \x20 keylane demo --watch          # the same with live traffic, on a web page\n\
         To use your own Kafka and MySQL, change `brokers` and `url`, and run `keylane validate` on the file."
    )
}
