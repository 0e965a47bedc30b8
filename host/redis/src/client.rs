//! Sends each command of a pipeline to its node, and follows a cluster's redirects.
//!
//! Everything goes to a node in the URL until that node sends a redirect. So a single server needs no setting, and
//! neither does a cluster of one primary behind a proxy or a forwarded port.
//!
//! A script can return any error, including a redirect. So commands, and with them the password, go only to the nodes
//! that `CLUSTER SLOTS` names.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use keylane_core::{Cause, Failure};
use keylane_tls::Tls;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::address::{Address, Credentials, Node};
use crate::commands::{Pipeline, Unit};
use crate::connection::Connector;
use crate::errors::failure_of;
use crate::pool::{Pool, has_error};
use crate::resp::{Reply, encode, error_of};
use crate::slots::{Redirect, SlotMap};

/// After this many, the redirect is the command's reply.
const MAX_REDIRECTS: usize = 5;

/// How long one node may take to list the slots, before the next one is asked.
const SLOTS_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Client {
    pool: Pool,
    routes: Mutex<Routes>,
}

#[derive(Default)]
struct Routes {
    slots: Arc<SlotMap>,
    /// A node has failed since the slots were read, so a replica may have taken its place.
    is_stale: bool,
    /// The index of the URL's node that gets the commands whose primary is unknown.
    seed: usize,
    /// How many nodes have been asked for the slots. It picks the next one, so that no node with an old view is always first.
    asked: usize,
}

/// A unit that has yet to be sent, or to be sent again.
struct Unsent {
    unit: Unit,
    /// The node that an ASK has named.
    importer: Option<Node>,
}

impl Client {
    /// This connects to nothing yet. The error is about `tls`.
    pub fn new(address: Address, credentials: Credentials, tls: &Tls) -> Result<Self, String> {
        let tls = address.uses_tls.then(|| tls.connector()).transpose().map_err(|error| error.to_string())?;
        let connector = Connector { address, credentials, tls: tls.map(Into::into) };
        Ok(Self { pool: Pool::new(connector), routes: Mutex::default() })
    }

    /// Returns a reply for each command. After a failure, any of the commands may have run.
    pub async fn send(&self, pipeline: &Pipeline, deadline: Instant) -> Result<Vec<Reply>, Failure> {
        let mut replies = vec![Reply::new(); pipeline.commands.len()];
        let mut unsent =
            Vec::from_iter(pipeline.units.iter().map(|unit| Unsent { unit: unit.clone(), importer: None }));
        let mut slots = self.current_slots(deadline).await;
        for _ in 0..=MAX_REDIRECTS {
            let mut by_node: HashMap<Option<Node>, Vec<Unsent>> = HashMap::new();
            for next in unsent.drain(..) {
                let node =
                    next.importer.as_ref().or_else(|| slots.primary_of(next.unit.slot.unwrap_or_default()));
                by_node.entry(node.cloned()).or_default().push(next);
            }
            let exchanges =
                by_node.iter().map(|(node, units)| self.exchange(node.as_ref(), units, pipeline, deadline));
            let answers = all_or_worst(join_all(exchanges).await)?;
            let mut redirecting_node = None;
            for (units, (node, answer)) in by_node.into_values().zip(answers) {
                let mut answer = answer.into_iter();
                for Unsent { unit, importer } in units {
                    let of_unit = &mut replies[unit.commands.clone()];
                    let without_asking = answer.by_ref().skip(importer.iter().len());
                    of_unit.iter_mut().zip(without_asking).for_each(|(place, reply)| *place = reply);
                    let redirect = of_unit.iter().find_map(|reply| Redirect::parse(error_of(reply)?, &node));
                    let Some(Redirect { slot, importer }) = redirect else { continue };
                    if importer.as_ref().is_none_or(|importer| !slots.nodes.contains(importer)) {
                        redirecting_node = Some(node.clone());
                    }
                    unsent.push(Unsent { unit: Unit { slot: Some(slot), ..unit }, importer });
                }
            }
            if let Some(node) = redirecting_node {
                slots = self.read_slots(&node, deadline).await?;
                // A new primary is listed once its first slot has arrived. Until then, the ASK is the reply.
                unsent.retain(|next| match &next.importer {
                    Some(importer) => slots.nodes.contains(importer),
                    None => !slots.nodes.is_empty(),
                });
            }
            if unsent.is_empty() {
                break;
            }
            unsent.sort_by_key(|next| next.unit.commands.start);
        }
        Ok(replies)
    }

    /// Sends `units` to `node`, or else to a node in the URL. Returns the node that answered, and its replies.
    async fn exchange(
        &self,
        node: Option<&Node>,
        units: &[Unsent],
        pipeline: &Pipeline,
        deadline: Instant,
    ) -> Result<(Node, Vec<Reply>), Failure> {
        let mut request = Vec::new();
        let mut count = 0;
        for Unsent { unit, importer } in units {
            if importer.is_some() {
                encode(&["ASKING"], &mut request);
            }
            pipeline.commands[unit.commands.clone()].iter().for_each(|command| encode(command, &mut request));
            count += importer.iter().len() + unit.commands.len();
        }
        let seeds = self.pool.seeds();
        let mut other_seeds = if node.is_some() { 0 } else { seeds.len() - 1 };
        loop {
            let seed = self.routes.lock().seed;
            let target = node.unwrap_or(&seeds[seed]);
            let answer = self.pool.exchange(target, &request, count, deadline).await;
            let is_unusable =
                |replies: &Vec<Reply>| has_error(replies, "READONLY") || has_error(replies, "CLUSTERDOWN");
            if answer.as_ref().map_or(true, is_unusable) {
                let mut routes = self.routes.lock();
                routes.is_stale = !routes.slots.nodes.is_empty();
                routes.seed = (seed + 1) % seeds.len();
            }
            match answer {
                Err(failure) if failure.cause == Cause::RedisUnavailable && other_seeds > 0 => {
                    other_seeds -= 1
                }
                answer => return answer.map(|replies| (target.clone(), replies)),
            }
        }
    }

    /// The slots, which one request reads again after a node has failed. If no node answers, the old ones stay.
    async fn current_slots(&self, deadline: Instant) -> Arc<SlotMap> {
        let (known, is_stale) = {
            let mut routes = self.routes.lock();
            (Arc::clone(&routes.slots), std::mem::take(&mut routes.is_stale))
        };
        if !is_stale {
            return known;
        }
        let nodes = Vec::from_iter(known.nodes.iter().chain(self.pool.seeds()));
        for _ in 0..nodes.len() {
            let index = {
                let mut routes = self.routes.lock();
                routes.asked = routes.asked.wrapping_add(1);
                routes.asked % nodes.len()
            };
            match self.read_slots(nodes[index], deadline.min(Instant::now() + SLOTS_TIMEOUT)).await {
                Ok(slots) => return slots,
                Err(_) if Instant::now() >= deadline => break,
                Err(_) => {}
            }
        }
        known
    }

    async fn read_slots(&self, node: &Node, deadline: Instant) -> Result<Arc<SlotMap>, Failure> {
        let mut request = Vec::new();
        encode(&["CLUSTER", "SLOTS"], &mut request);
        let reply = self.pool.exchange(node, &request, 1, deadline).await?.concat();
        // Any other error is that of a server which is not in a cluster, and so has no slots.
        if let Some(failure) = error_of(&reply).map(failure_of)
            && matches!(failure.cause, Cause::RedisUnavailable | Cause::RedisAccessDenied)
        {
            return Err(Failure::new(
                failure.cause,
                format!("{node} refused CLUSTER SLOTS. {}", failure.message),
            ));
        }
        let slots = Arc::new(SlotMap::parse(&reply, node));
        self.routes.lock().slots = Arc::clone(&slots);
        Ok(slots)
    }
}

/// A missing reply counts most, because its commands may still run.
fn all_or_worst<T>(mut results: Vec<Result<T, Failure>>) -> Result<Vec<T>, Failure> {
    let is_unanswered = |result: &mut Result<T, Failure>| matches!(result, Err(failure) if failure.cause == Cause::RedisNoResponse);
    let unanswered = Vec::from_iter(results.extract_if(.., is_unanswered));
    unanswered.into_iter().chain(results).collect()
}
