//! The jobs of a session between polls. Each job that waits for Kafka or the store runs in the background.

use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::failure::Action;
use keylane_core::{Failure, Offset};
use rdkafka::ClientConfig;
use rdkafka::consumer::Consumer;

use super::assignment::Partition;
use super::background::Background;
use super::fetch_progress::{End, FetchProgress, Sample};
use super::inspection::{self, Inspected};
use super::lookup::{self, Found};
use super::member::{GroupConsumer, Member};
use super::wait_reasons::Step;
use crate::kafka::client::{REQUEST_TIMEOUT, ffi, settings, topics};

const RETRY_AFTER: Duration = Duration::from_millis(250);
const INSPECT_INTERVAL: Duration = Duration::from_secs(2);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const POSITIONS_INTERVAL: Duration = Duration::from_secs(1);

/// A rebalance that takes longer makes the pipeline `waiting`.
const SLOW_REBALANCE: Duration = Duration::from_secs(15);

pub(super) struct Housekeeping {
    is_catching_up: bool,
    /// `None` until the topics have been listed.
    subscribed: Option<Vec<String>>,
    refresh_interval: Duration,
    listing: Background<Result<Vec<String>, Failure>>,
    lookup: Background<Result<Found, Failure>>,
    /// The assignment's [`changes`](super::assignment::Assignment::changes) when the look-up started.
    lookup_changes: u64,
    inspection: Background<Result<Inspected, Failure>>,
    fetch_progress: FetchProgress,
    /// Since when this instance has had topics to read, but no answer from the group.
    unassigned_since: Option<Instant>,
    /// `None` once it is known whether a static member's first assignment is out of date.
    assignment_check: Option<Background<bool>>,
    saving: Background<Result<(), Failure>>,
    positions: Background<Result<(), Failure>>,
}

impl Housekeeping {
    pub fn new(config: &ClientConfig, is_catching_up: bool) -> Self {
        Self {
            is_catching_up,
            subscribed: None,
            refresh_interval: settings::refresh_interval(config),
            listing: Background::due(),
            lookup: Background::due(),
            lookup_changes: 0,
            inspection: Background::due(),
            fetch_progress: FetchProgress::default(),
            unassigned_since: None,
            assignment_check: settings::keeps_old_assignment(config).then(Background::due),
            saving: Background::due(),
            positions: Background::due(),
        }
    }

    /// Takes the results of the jobs that have ended, and starts those that are due.
    pub fn run(&mut self, consumer: &GroupConsumer) -> anyhow::Result<()> {
        let member = consumer.context();
        self.subscribe(consumer)?;
        self.watch_rebalance(consumer);
        self.check_assignment(consumer)?;
        self.look_up_starts(member)?;
        self.inspect(consumer)?;
        self.look_up_positions(member)?;
        self.save(member)
    }

    pub fn trusts_assignment(&self) -> bool {
        self.assignment_check.is_none()
    }

    /// Subscribes by topic names, because librdkafka's patterns have another syntax and also match part of a
    /// name.
    fn subscribe(&mut self, consumer: &GroupConsumer) -> anyhow::Result<()> {
        let member = consumer.context();
        match self.listing.finished(self.refresh_interval)? {
            Some(Ok(names)) => {
                member.shared.wait_reasons.set(Step::List, None);
                if self.subscribed.as_ref() != Some(&names) {
                    join(consumer, &names)?;
                    self.subscribed = Some(names);
                }
            }
            Some(Err(failure)) => {
                member.shared.wait_reasons.set(Step::List, Some(failure.to_string()));
                self.listing = Background::due_after(RETRY_AFTER);
            }
            None if self.listing.is_due() && !(self.is_catching_up && self.subscribed.is_some()) => {
                let observer = Arc::clone(&member.observer);
                self.listing.start(move || {
                    let wanted = &observer.source.topics;
                    topics::names(&observer.client, wanted, REQUEST_TIMEOUT)
                        .map_err(|error| observer.request_failure(&wanted.to_string(), &error))
                })?;
            }
            None => {}
        }
        Ok(())
    }

    fn watch_rebalance(&mut self, consumer: &GroupConsumer) {
        let member = consumer.context();
        let wait_reasons = &member.shared.wait_reasons;
        // With `group.protocol: consumer`, a member that joins and gets no partition sees no rebalance.
        let has_joined_idle = member.assignment.lock().changes == 0 && ffi::has_joined(consumer.client());
        if has_joined_idle {
            wait_reasons.set(Step::Join, None);
        }
        if has_joined_idle || member.assignment.lock().since.is_some() {
            self.unassigned_since = None;
        }
        let is_slow = self.unassigned_since.is_some_and(|since| since.elapsed() >= SLOW_REBALANCE);
        let reason = is_slow.then(|| {
            format!(
                "the consumer group `{}` doesn't finish its rebalance; one of its members may be frozen or killed, \
                 or its coordinator may be unavailable",
                member.observer.source.group
            )
        });
        wait_reasons.set(Step::Rebalance, reason);
    }

    fn check_assignment(&mut self, consumer: &GroupConsumer) -> anyhow::Result<()> {
        let member = consumer.context();
        let (Some(check), Some(subscribed)) = (&mut self.assignment_check, &self.subscribed) else {
            return Ok(());
        };
        if let Some(needs_rebalance) = check.finished(Duration::ZERO)? {
            if needs_rebalance {
                tracing::info!(
                    "joining the group again, because its assignment doesn't match the current topics"
                );
                member.assignment.lock().since = None;
                consumer.unsubscribe();
                join(consumer, subscribed)?;
            }
            self.assignment_check = None;
        } else if check.is_due() && member.assignment.lock().since.is_some() {
            let observer = Arc::clone(&member.observer);
            let subscribed = subscribed.clone();
            check.start(move || inspection::needs_rebalance(&observer, &subscribed))?;
        }
        Ok(())
    }

    fn look_up_starts(&mut self, member: &Member) -> anyhow::Result<()> {
        let shared = &member.shared;
        let mut assignment = member.assignment.lock();
        // Since the look-up started, another instance may have owned a partition and moved its offset.
        if self.lookup_changes != assignment.changes {
            self.lookup_changes = assignment.changes;
            self.lookup = Background::due();
            shared.wait_reasons.set(Step::LookUp, None);
        }
        match self.lookup.finished(RETRY_AFTER)? {
            Some(Ok(Found { starts, wait_reason })) => {
                for start in starts {
                    member.topic_ids.lock().observe(&start.name.topic, start.topic_id);
                    let assignment_id = shared.engine.assign(start.position.offset);
                    assignment.insert(Partition::new(start, assignment_id, self.is_catching_up));
                }
                shared.wait_reasons.set(Step::LookUp, wait_reason);
            }
            Some(Err(failure)) if failure.is_transient() => {
                shared.wait_reasons.set(Step::LookUp, Some(failure.to_string()));
            }
            Some(Err(failure)) => anyhow::bail!(failure),
            None if self.lookup.is_due() && !assignment.awaiting_start.is_empty() => {
                let observer = Arc::clone(&member.observer);
                let shared = Arc::clone(shared);
                let mut wanted = assignment.awaiting_start.clone();
                // A static member may be given partitions of a topic that it no longer reads.
                wanted.retain(|name| observer.source.topics.include(&name.topic));
                self.lookup.start(move || lookup::look_up(&observer, &shared, &wanted))?;
            }
            None => {}
        }
        Ok(())
    }

    fn inspect(&mut self, consumer: &GroupConsumer) -> anyhow::Result<()> {
        let member = consumer.context();
        if let Some(inspected) = self.inspection.finished(INSPECT_INTERVAL)? {
            match inspected {
                Ok(inspected) => self.report(consumer, &inspected),
                Err(failure) => member.shared.wait_reasons.set(Step::Inspect, Some(failure.to_string())),
            }
            member.shared.engine.monitor.finish_starting();
        } else if let Some(subscribed) = self.subscribed.as_ref().filter(|_| self.inspection.is_due()) {
            let observer = Arc::clone(&member.observer);
            let subscribed = subscribed.clone();
            let still = self.fetch_progress.still_partitions();
            self.inspection.start(move || inspection::inspect(&observer, &subscribed, still))?;
        }
        Ok(())
    }

    /// Sets or ends the waits that an inspection can find.
    fn report(&mut self, consumer: &GroupConsumer, Inspected { metadata, ends }: &Inspected) {
        let member = consumer.context();
        let wait_reasons = &member.shared.wait_reasons;
        let now = Instant::now();
        member.topic_ids.lock().observe_metadata(metadata);
        let assignment = member.assignment.lock();

        let missing = inspection::missing_topics(&member.observer.source.topics, metadata);
        wait_reasons.set(Step::OtherTopics, missing.clone());
        if metadata.topics.is_empty() {
            wait_reasons.set(Step::Inspect, missing);
            self.unassigned_since = None;
        } else {
            wait_reasons
                .set(Step::Inspect, inspection::leaderless(metadata, |name| assignment.contains(name)));
            self.unassigned_since.get_or_insert(now);
        }

        let sample = |partition: &Partition| {
            let name = partition.name.clone();
            let end = match ends.get(&name) {
                None => End::NotAsked,
                Some(None) => End::NoAnswer,
                Some(&Some(stable)) => {
                    let written =
                        ffi::known_end(consumer.client(), &name.topic, name.number).map_or(stable, Offset);
                    End::At { stable, written }
                }
            };
            Sample { name, next: partition.cursor.next.offset, end }
        };
        let fetching = assignment.partitions().filter(|partition| partition.is_fetching);
        self.fetch_progress.observe(fetching.map(sample), now);
        wait_reasons
            .set(Step::Fetch, self.fetch_progress.wait_reason(now, |time| wait_reasons.error_since(time)));
    }

    /// Other jobs report an unavailable Kafka or store.
    fn look_up_positions(&mut self, member: &Member) -> anyhow::Result<()> {
        if let Some(Err(failure)) = self.positions.finished(POSITIONS_INTERVAL)? {
            tracing::debug!("the group's positions were not read: {failure}");
        }
        if self.positions.is_due()
            && let logs = member.shared.engine.positions.wanted()
            && !logs.is_empty()
        {
            let observer = Arc::clone(&member.observer);
            let shared = Arc::clone(&member.shared);
            self.positions.start(move || {
                let found = observer.positions(&logs, &shared.saved.load()?)?;
                shared.engine.positions.answer(&logs, &found);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// An unavailable store is not reported here, because the workers and the held-row poller report it.
    fn save(&mut self, member: &Member) -> anyhow::Result<()> {
        match self.saving.finished(SAVE_INTERVAL)? {
            Some(Err(failure)) if failure.action() == Action::Stop => {
                anyhow::bail!("can't save the offsets in the store: {failure}")
            }
            Some(Err(failure)) => tracing::debug!("the offsets were not saved in the store: {failure}"),
            None if self.saving.is_due() && member.shared.saved.has_unsaved() => {
                let shared = Arc::clone(&member.shared);
                self.saving.start(move || shared.saved.save())?;
            }
            Some(Ok(())) | None => {}
        }
        Ok(())
    }
}

fn join(consumer: &GroupConsumer, topics: &[String]) -> anyhow::Result<()> {
    if !topics.is_empty() {
        consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
    }
    Ok(())
}
