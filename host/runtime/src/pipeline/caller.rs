//! A caller's task: makes the calls that the engine asks for, with one instance of an external plugin.

use std::sync::Arc;

use keylane_core::engine::{Answer, GenerationId};

use super::generation::PluginGeneration;
use crate::delivery::InstanceSlot;
use crate::monitor::Waiter;

pub(super) async fn make_calls(generation: Arc<PluginGeneration>, id: GenerationId) {
    let run = &generation.run;
    let mut instance = InstanceSlot::default();
    while let Some(mut call) = run.engine.next_call(id).await {
        let record_count = call.record_count();
        let answers = match instance.open_for_calls(&generation.plugin).await {
            Err(failure) => vec![Answer::Failed(failure); record_count],
            Ok(()) => {
                call = match run.engine.update(|engine, now| engine.start_call(call, now)) {
                    Some(call) => call,
                    None => continue,
                };
                let _timer = run.pipeline.monitor.call_latency.start_timer();
                let failures = instance.call(&call, run.registration.epoch).await.err().unwrap_or_default();
                Answer::of_call(record_count, failures)
            }
        };
        run.pipeline.monitor.count_refusals(&answers);
        run.unanswered_calls.note(&call, &answers);
        let actions = run.engine.update(|engine, now| {
            let actions = engine.answered(call, answers, now);
            if !run.source.is_endless() && (engine.backlog().counts().read > 0 || run.source_has_ended()) {
                engine.fail_if_only_not_found(&actions, now);
            }
            actions
        });
        for action in actions {
            run.report_retry(action, Waiter::Calls);
        }
    }
}
