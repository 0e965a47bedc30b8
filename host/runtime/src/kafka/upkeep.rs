//! What a session does between polls. Each job that waits on Kafka or the store runs in the background.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::Failure;
use keylane_core::failure::Action;
use rdkafka::ClientConfig;
use rdkafka::consumer::Consumer;

use super::assignment::Partition;
use super::background::Background;
use super::describe::Layout;
use super::lookup::{self, Found};
use super::member::{GroupConsumer, Member};
use super::obstacles::Step;
use super::{REQUEST_TIMEOUT, ffi, inspection, settings, topics};

const RETRY_AFTER: Duration = Duration::from_millis(250);
const INSPECT_INTERVAL: Duration = Duration::from_secs(2);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Upkeep {
    is_catching_up: bool,
    /// `None` until the topics have been listed.
    subscribed: Option<Vec<String>>,
    refresh_interval: Duration,
    listing: Background<Result<Vec<String>, String>>,
    lookup: Background<Result<Found, Failure>>,
    /// The [`changes`](super::assignment::Assignment::changes) that the look-up is for.
    lookup_is_for: u64,
    inspection: Background<Result<Layout, String>>,
    /// Until it is known whether a static member's first assignment is out of date.
    assignment_check: Option<Background<bool>>,
    saving: Background<Result<(), Failure>>,
}

impl Upkeep {
    pub fn new(config: &ClientConfig, is_catching_up: bool) -> Self {
        Self {
            is_catching_up,
            subscribed: None,
            refresh_interval: settings::refresh_interval(config),
            listing: Background::due(),
            lookup: Background::due(),
            lookup_is_for: 0,
            inspection: Background::due(),
            assignment_check: settings::keeps_old_assignment(config).then(Background::due),
            saving: Background::due(),
        }
    }

    /// Takes the results of the jobs that have ended, and starts those that are due.
    pub fn run(&mut self, consumer: &GroupConsumer) -> anyhow::Result<()> {
        let member = consumer.context();
        self.subscribe(consumer)?;
        // In the newer protocol, a member that joins and gets no partition has no rebalance.
        if member.assignment.lock().changes == 0 && ffi::has_joined(consumer.client()) {
            member.shared.obstacles.set(Step::Join, None);
        }
        self.check_assignment(consumer)?;
        self.place(member)?;
        self.inspect(member)?;
        self.save(member)
    }

    pub fn trusts_assignment(&self) -> bool {
        self.assignment_check.is_none()
    }

    /// By name, since librdkafka's own patterns are another dialect, and match a part of a name.
    fn subscribe(&mut self, consumer: &GroupConsumer) -> anyhow::Result<()> {
        let member = consumer.context();
        match self.listing.finished(self.refresh_interval)? {
            Some(Ok(names)) => {
                member.shared.obstacles.set(Step::List, None);
                if self.subscribed.as_ref() != Some(&names) {
                    join(consumer, &names)?;
                    self.subscribed = Some(names);
                }
            }
            Some(Err(why)) => {
                member.shared.obstacles.set(Step::List, Some(why));
                self.listing = Background::due_after(RETRY_AFTER);
            }
            None if self.listing.is_due() && !(self.is_catching_up && self.subscribed.is_some()) => {
                let observer = Arc::clone(&member.observer);
                self.listing.start(move || {
                    let wanted = &observer.source.topics;
                    topics::names(&observer.client, wanted, REQUEST_TIMEOUT)
                        .map_err(|error| observer.unanswered(&wanted.to_string(), &error).to_string())
                })?;
            }
            None => {}
        }
        Ok(())
    }

    fn check_assignment(&mut self, consumer: &GroupConsumer) -> anyhow::Result<()> {
        let member = consumer.context();
        let (Some(check), Some(subscribed)) = (&mut self.assignment_check, &self.subscribed) else {
            return Ok(());
        };
        if let Some(needs_rebalance) = check.finished(Duration::ZERO)? {
            if needs_rebalance {
                tracing::info!("joining the group again, since its assignment is not of the present topics");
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

    fn place(&mut self, member: &Member) -> anyhow::Result<()> {
        let shared = &member.shared;
        let mut assignment = member.assignment.lock();
        // Another instance may have had a partition in between, and moved its offset.
        if self.lookup_is_for != assignment.changes {
            self.lookup_is_for = assignment.changes;
            self.lookup = Background::due();
            shared.obstacles.set(Step::LookUp, None);
        }
        match self.lookup.finished(RETRY_AFTER)? {
            Some(Ok(Found { starts, obstacle })) => {
                for start in starts {
                    member.topic_ids.lock().note(&start.name.topic, start.topic_id);
                    let assignment_id = shared.queue.assign(start.position.offset);
                    assignment.place(Partition::new(start, assignment_id, self.is_catching_up));
                }
                shared.obstacles.set(Step::LookUp, obstacle);
            }
            Some(Err(failure)) if failure.is_transient() => {
                shared.obstacles.set(Step::LookUp, Some(failure.to_string()));
            }
            Some(Err(failure)) => anyhow::bail!(failure),
            None if self.lookup.is_due() && !assignment.unplaced.is_empty() => {
                let observer = Arc::clone(&member.observer);
                let shared = Arc::clone(shared);
                let mut wanted = assignment.unplaced.clone();
                // A static member may be given partitions of a topic that it no longer reads.
                wanted.retain(|name| observer.source.topics.include(&name.topic));
                self.lookup.start(move || lookup::look_up(&observer, &shared, &wanted))?;
            }
            None => {}
        }
        Ok(())
    }

    fn inspect(&mut self, member: &Member) -> anyhow::Result<()> {
        if let Some(inspected) = self.inspection.finished(INSPECT_INTERVAL)? {
            let obstacle = inspected.map_or_else(Some, |layout| {
                member.topic_ids.lock().note_layout(&layout);
                let assignment = member.assignment.lock();
                inspection::obstacle(&member.observer.source.topics, &layout, |name| {
                    assignment.contains(name)
                })
            });
            member.shared.obstacles.set(Step::Inspect, obstacle);
        } else if let Some(subscribed) = self.subscribed.as_ref().filter(|_| self.inspection.is_due()) {
            let observer = Arc::clone(&member.observer);
            let subscribed = subscribed.clone();
            self.inspection.start(move || inspection::inspect(&observer, &subscribed))?;
        }
        Ok(())
    }

    /// A store that is away is reported by the workers and the sweep.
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
