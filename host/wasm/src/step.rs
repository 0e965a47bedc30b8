//! A user's transform step: its configuration, and the instances that run it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use keylane_core::contract::Grants;
use keylane_core::record::{Operation, Payload};
use keylane_core::text::clip;
use keylane_core::transform::{CustomStep, StepInput, StepOutput};
use keylane_core::{Cause, Failure};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use wasmtime::Store;

use crate::bindings::transform::Transform;
use crate::bindings::transform::step::{Input, Outcome};
use crate::bindings::types;
use crate::call::{CallRules, NoDatabase, SqlRequest, drive};
use crate::convert;
use crate::guest::finish_call;
use crate::load_error::LoadError;
use crate::log::{MAX_LINE_BYTES, PluginLog};
use crate::sandbox::Sandbox;
use crate::spec::{CompiledStep, Limits};

/// The largest value that a step may return, which is also the limit on a message.
const MAX_VALUE_BYTES: usize = 32 << 20;

pub struct Step {
    compiled: CompiledStep,
    config: String,
    limits: Limits,
    /// Differs after any reload that changes how the step runs.
    digest: String,
    log: Arc<PluginLog>,
    /// There are as many instances as threads have decoded at once.
    idle: Mutex<Vec<StepInstance>>,
    rejections: AtomicU64,
    runtime: Handle,
}

impl Step {
    /// Starts one instance, to check `config`, a JSON object.
    pub async fn load(compiled: CompiledStep, config: String, limits: Limits) -> Result<Self, LoadError> {
        let step = Self {
            digest: format!("{} {limits:?}", compiled.hash()),
            compiled,
            config,
            limits,
            log: Arc::default(),
            idle: Mutex::default(),
            rejections: AtomicU64::new(0),
            runtime: Handle::current(),
        };
        let instance = StepInstance::start(&step).await?;
        step.idle.lock().push(instance);
        Ok(step)
    }

    pub fn compiled(&self) -> &CompiledStep {
        &self.compiled
    }

    /// How often the step itself has returned an error. A trap doesn't count.
    pub fn rejections(&self) -> u64 {
        self.rejections.load(Ordering::Relaxed)
    }

    /// Gives the next record a new instance.
    pub fn discard_instances(&self) {
        self.idle.lock().clear();
    }

    async fn call(&self, input: &Input) -> Result<Outcome, String> {
        let idle = self.idle.lock().pop();
        if let Some(instance) = idle {
            match self.call_in(instance, input).await {
                // Earlier records may have filled the instance's memory, which is not this record's fault.
                Err(failure) if failure.cause == Cause::PluginTrapped => {}
                result => return result.map_err(|failure| failure.message)?,
            }
        }
        let instance = StepInstance::start(self).await.map_err(|error| error.to_string())?;
        self.call_in(instance, input).await.map_err(|failure| failure.message)?
    }

    /// The outer error is the host's, and ends the instance. The inner error is the step's own.
    async fn call_in(
        &self,
        mut instance: StepInstance,
        input: &Input,
    ) -> Result<Result<Outcome, String>, Failure> {
        let StepInstance { store, exports, requests } = &mut instance;
        let call = exports.keylane_sink1_1_0_step().call_apply(&mut *store, input);
        let result = drive(call, requests, rules(self.limits), &mut NoDatabase).await;
        let returned = finish_call("`apply`", result, store)?;
        self.idle.lock().push(instance);
        Ok(returned.map_err(|message| {
            self.rejections.fetch_add(1, Ordering::Relaxed);
            clip(&message, MAX_LINE_BYTES)
        }))
    }
}

impl CustomStep for Step {
    fn digest(&self) -> &str {
        &self.digest
    }

    fn apply(&self, input: StepInput<'_>) -> Result<StepOutput, String> {
        let Some(input) = input_of(input) else { return Ok(StepOutput::Unchanged) };
        // Decoding is synchronous, both on the reader's thread and in tasks.
        let value = match tokio::task::block_in_place(|| self.runtime.block_on(self.call(&input)))? {
            Outcome::Unchanged => return Ok(StepOutput::Unchanged),
            Outcome::Dropped => return Ok(StepOutput::Dropped),
            Outcome::Changed(types::Payload::Absent) => return Err("it returned no value".into()),
            Outcome::Changed(types::Payload::Json(text)) => Payload::Json(text.into()),
            Outcome::Changed(types::Payload::Raw(bytes)) => Payload::Raw(bytes.into()),
        };
        let (Payload::Json(bytes) | Payload::Raw(bytes)) = &value;
        if bytes.len() > MAX_VALUE_BYTES {
            return Err(format!(
                "it returned {} bytes, and the limit is {} MiB",
                bytes.len(),
                MAX_VALUE_BYTES >> 20
            ));
        }
        Ok(StepOutput::Changed(value))
    }
}

/// A tombstone has no value to give to a step.
fn input_of(input: StepInput<'_>) -> Option<Input> {
    let StepInput { message, topic, value, field_types, is_delete, is_before } = input;
    Some(Input {
        value: convert::payload(&value?),
        operation: if is_delete { Operation::Delete } else { Operation::Upsert }.into(),
        is_before,
        field_types: field_types.into_iter().map(|(name, logical)| (name, logical.into())).collect(),
        kafka_key: message.key.as_deref().map(Vec::from),
        headers: convert::headers(message),
        topic: topic.to_owned(),
        partition: message.log.partition,
        offset: message.offset.0,
        timestamp: message.timestamp,
        extensions: Vec::new(),
    })
}

struct StepInstance {
    store: Store<Sandbox>,
    exports: Transform,
    /// Always empty, since a step can't import `sql`.
    requests: mpsc::Receiver<SqlRequest>,
}

impl StepInstance {
    async fn start(step: &Step) -> Result<Self, LoadError> {
        let unusable = |failure: Failure| LoadError::Unusable(failure.message);
        let component = &step.compiled.component;
        let (sender, mut requests) = mpsc::channel(1);
        let mut store = Sandbox::store(component.engine(), step.limits.memory, Arc::clone(&step.log), sender);
        let call = component.instantiate_async(&mut store);
        let result = drive(call, &mut requests, rules(step.limits), &mut NoDatabase).await;
        let exports = finish_call("its initialisation", result, &mut store).map_err(unusable)?;

        let call = exports.keylane_sink1_1_0_step().call_configure(&mut store, &step.config);
        let result = drive(call, &mut requests, rules(step.limits), &mut NoDatabase).await;
        let configured = finish_call("`configure`", result, &mut store).map_err(unusable)?;
        configured
            .map_err(|problems| LoadError::Misconfigured(problems.into_iter().map(Into::into).collect()))?;
        Ok(Self { store, exports, requests })
    }
}

fn rules(limits: Limits) -> CallRules<'static> {
    static NO_GRANTS: LazyLock<Grants> = LazyLock::new(Grants::default);
    CallRules { grants: &NO_GRANTS, may_write: false, timeout: limits.call_timeout }
}
