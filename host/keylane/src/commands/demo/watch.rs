//! `keylane demo --watch`: keeps sending orders, and serves the web page that shows their outcomes.

use std::sync::Arc;
use std::time::Duration;

use keylane_config::Part;
use keylane_runtime::admin::Admin;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::fleet::{Fleet, Member};
use keylane_runtime::kafka::Producer;
use keylane_runtime::pipeline::Pipeline;
use keylane_runtime::source::KafkaSource;
use serde_json::json;

use super::{TOPIC, events};
use crate::console;
use crate::signals::handle_signals;

const TICK: Duration = Duration::from_millis(50);

/// Without a limit, the demo's store would grow for as long as the demo runs.
const MAX_ROUNDS: usize = 2_000;

pub async fn run(pipeline: PipelineDefinition, admin: Admin, json: bool) -> anyhow::Result<()> {
    let shutdown = handle_signals()?;
    let producer = Producer::new(&pipeline.config.source)?;
    let page = format!("http://{}/", admin.address);
    console::print(match json {
        true => json!({ "page": page }).to_string(),
        false => format!(
            "The demo is sending orders. Some are duplicates, some are out of order, and a few are invalid. Watch them at\n\n  {page}\n\nPress Ctrl-C to stop."
        ),
    })?;
    std::thread::spawn(move || {
        send(&producer).inspect_err(|error| tracing::error!("the demo has stopped sending orders: {error:#}"))
    });
    let fleet = Fleet { parts: Part::ALL, watch: false, shutdown };
    fleet
        .run(
            vec![Member {
                pipeline: Pipeline::new(pipeline),
                source: Arc::new(KafkaSource { until_caught_up: false }),
            }],
            Some(admin),
        )
        .await?
        .into_iter()
        .collect()
}

fn send(producer: &Producer) -> anyhow::Result<()> {
    let mut ticks = 0.0_f64;
    for round in 0..MAX_ROUNDS {
        let mut events = events::generate(round);
        events.insert(events.len() / 2, events::bad(round));
        let mut events = events.into_iter().peekable();
        while events.peek().is_some() {
            // The rate rises and falls, like the traffic of a real shop.
            ticks += 1.0;
            for (order, event) in events
                .by_ref()
                .take((30.0 + 14.0 * (ticks / 45.0).sin() + 6.0 * (ticks / 13.0).sin()) as usize)
            {
                producer.send(TOPIC, order.to_string().as_bytes(), event.as_bytes())?;
            }
            std::thread::sleep(TICK);
        }
    }
    Ok(())
}
