//! Checks the server, the index and the credentials, for `validate` and at each start. The check changes nothing.
//!
//! It needs no privilege that the writes don't need. What it may not see is a warning.

use std::collections::BTreeSet;

use keylane_sdk::check::warn;
use keylane_sdk::{Failure, fence};
use serde::Deserialize;

use crate::address::Address;
use crate::bulk::{self, Condition, NOT_A_SEARCH_SERVER};
use crate::cluster::{Response, encoded};
use crate::errors::{Scope, ServerError};
use crate::indexes::{self, DEFAULT_GC_DELETES, Definitions, Lookup};
use crate::{Target, read};

/// No document is ever in this state, so an action with this condition only shows whether the server would take it.
const NEVER: Condition = Condition::Unchanged { seq_no: (1 << 53) - 1, primary_term: (1 << 53) - 1 };

/// A pattern may match thousands of indexes that have the same fault.
const MAX_WARNINGS: usize = 5;

const CHANGING_ROUTING: &str = "`routing` has a selector that is not in `key`. Records with one id and different \
    routings are then different keys with no order between them, and may be one document or two. If ids repeat across \
    routings, add the selector to `key`; otherwise never change a document's routing without deleting it";

pub fn run(target: &Target) -> Result<(), Failure> {
    if target.addressing.routing_can_change {
        warn(CHANGING_ROUTING);
    }
    let (index, exists) = match target.addressing.fixed_index() {
        Some(index) => (index.to_owned(), check_fixed(target, index)?),
        None => check_pattern(target)?,
    };
    let address = target.addressing.probe(&index);
    check_writes(target, &address, exists)?;
    if target.merges || target.addressing.routing_can_change {
        let error =
            read::documents(target, &[&address]).map_err(as_setup)?.pop().and_then(|answer| answer.error);
        if let Some(error) = error.filter(ServerError::is_denial) {
            refuse_or_warn(
                target,
                format!("the user can't read documents, which these settings need: {error}"),
            )?;
        }
    }
    if let Some(pipeline) = &target.pipeline
        && target.cluster.send(&format!("/_ingest/pipeline/{}", encoded(pipeline)), None)?.status() == 404
    {
        return Err(Failure::Fatal(format!("the ingest pipeline `{pipeline}` does not exist; create it")));
    }
    Ok(())
}

/// Returns whether the index is known to exist.
fn check_fixed(target: &Target, name: &str) -> Result<bool, Failure> {
    let responses = ask_every_node(target, &indexes::definitions_path(&encoded(name)))?;
    let mut lookups = responses.iter().map(indexes::lookup::<Definitions>).collect::<Result<Vec<_>, _>>()?;
    expect_one_cluster(lookups.iter().filter_map(|lookup| match lookup {
        Lookup::Found(definitions) => Some(Vec::from_iter(definitions.values().map(|index| index.uuid()))),
        Lookup::Missing => Some(Vec::new()),
        Lookup::Unknown => None,
    }))?;
    let definitions = match lookups.pop() {
        Some(Lookup::Found(definitions)) if !definitions.is_empty() => definitions,
        Some(Lookup::Missing) if !target.creates_index => return Err(Failure::Fatal(indexes::missing(name))),
        Some(Lookup::Missing) => {
            warn_of_new_indexes(&format!("the index `{name}` does not exist"));
            return Ok(false);
        }
        _ => {
            warn_of_no_access(name);
            return Ok(false);
        }
    };
    if let Some(reason) = indexes::unfitness(name, &definitions, target.merges) {
        return Err(Failure::Fatal(reason));
    }
    for (own_name, definition) in &definitions {
        if let Some(reason) = definition.forgets_deletes(own_name, fence::window()) {
            return Err(Failure::Fatal(reason));
        }
        if definition.may_roll_over(own_name, name) {
            warn(&format!(
                "`{name}` is an alias that seems to be set up for rollover. Versions are compared only within one \
                 index, so after a rollover a key's old document would stay; name the index `{own_name}`"
            ));
        }
    }
    Ok(true)
}

/// Records may never name the indexes that match, so their faults are warnings. Returns a name to try a write with, and
/// whether that index exists.
fn check_pattern(target: &Target) -> Result<(String, bool), Failure> {
    #[derive(Deserialize)]
    struct Root {
        cluster_uuid: String,
    }
    let roots = ask_every_node(target, "/")?;
    let roots = roots.iter().filter_map(|response| serde_json::from_slice::<Root>(response.body()).ok());
    expect_one_cluster(roots.map(|root| root.cluster_uuid))?;

    let texts = Vec::from_iter(target.addressing.index_texts());
    let pattern = texts.join("*");
    let unused_name = (texts.join("keylane-check"), false);
    // Such a pattern matches the indexes of every other application too.
    if !pattern.contains(char::is_alphanumeric) {
        if target.creates_index && fence::window() > DEFAULT_GC_DELETES {
            warn_of_new_indexes("an index that a record names may not exist");
        }
        return Ok(unused_name);
    }
    let path = indexes::definitions_path(&Vec::from_iter(texts.iter().map(|text| encoded(text))).join("*"));
    let Lookup::Found(definitions) = indexes::lookup::<Definitions>(&target.cluster.send(&path, None)?)?
    else {
        warn_of_no_access(&pattern);
        return Ok(unused_name);
    };
    let Some(first) = definitions.keys().next().cloned() else {
        match target.creates_index {
            true => warn_of_new_indexes(&format!("no index matches `{pattern}`")),
            false => {
                warn(&format!("no index matches `{pattern}`, so records will be held; create the indexes"))
            }
        }
        return Ok(unused_name);
    };
    let faults = definitions.into_iter().filter_map(|(name, definition)| {
        let forgetfulness = definition.forgets_deletes(&name, fence::window());
        let known_as = definition.data_stream.clone().unwrap_or_else(|| name.clone());
        indexes::unfitness(&known_as, &Definitions::from([(name, definition)]), target.merges)
            .or(forgetfulness)
    });
    faults.take(MAX_WARNINGS).for_each(|fault| warn(&fault));
    Ok((first, true))
}

/// Tries a delete, since any other action would create a missing index.
fn check_writes(target: &Target, address: &Address<'_>, exists: bool) -> Result<(), Failure> {
    let (status, error) = try_action(target, address, None)?;
    if error.is_denial() && exists && !try_action(target, address, Some("{}"))?.1.is_denial() {
        warn(&format!(
            "the user can't delete documents, so set `source.deletes: ignore` or grant that: {error}"
        ));
        return Ok(());
    }
    match (status, error.of_write(status, target.scope())) {
        (200..=299 | 409, _) => Ok(()),
        (404, _) => match target.addressing.fixed_index() {
            Some(name) if error.is_missing_index() && !target.creates_index => {
                Err(Failure::Fatal(indexes::missing(name)))
            }
            _ => Ok(()),
        },
        (_, Failure::Retry(retry)) => {
            warn(&format!("the pipeline will wait, because {}", retry.message));
            Ok(())
        }
        (_, Failure::Reject(message) | Failure::Fatal(message)) => refuse_or_warn(target, message),
    }
}

/// The answer to an action that changes nothing.
pub fn try_action(
    target: &Target,
    address: &Address<'_>,
    source: Option<&str>,
) -> Result<(u16, ServerError), Failure> {
    let mut body = Vec::new();
    bulk::write_action(address, NEVER, source, &mut body);
    let response = bulk::send(target, &body)?;
    if response.status() == 404 {
        return Err(Failure::Fatal(NOT_A_SEARCH_SERVER.into()));
    }
    let answer = bulk::answers(&response, 1).map_err(as_setup)?.remove(0);
    Ok((answer.status, answer.error.unwrap_or_default()))
}

/// The check has no record to blame, and doesn't wait for the wrong kind of server to change.
fn as_setup(failure: Failure) -> Failure {
    match failure {
        Failure::Reject(message) => Failure::Fatal(message),
        Failure::Retry(retry) if retry.message == NOT_A_SEARCH_SERVER => Failure::Fatal(retry.message),
        other => other,
    }
}

/// The responses of the nodes that are up. Fails if none is.
fn ask_every_node(target: &Target, path: &str) -> Result<Vec<Response>, Failure> {
    let mut responses = Vec::new();
    let mut down = Vec::new();
    for node in &target.cluster.nodes {
        match target.cluster.send_to(node, path, None) {
            Ok(response) => responses.push(response),
            Err(Failure::Retry(retry)) => down.push((node, retry)),
            Err(failure) => return Err(as_setup(failure)),
        }
        // Nodes that hang must not use up the time of the whole check.
        if down.len() > 1 && !responses.is_empty() {
            break;
        }
    }
    if let Some((_, retry)) = down.pop_if(|_| responses.is_empty()) {
        return Err(Failure::Retry(retry));
    }
    for (node, retry) in down {
        warn(&format!(
            "the node {} is unavailable, so the others get its requests: {}",
            node.server, retry.message
        ));
    }
    Ok(responses)
}

/// `identities` has what each node says of something that only its own cluster has.
fn expect_one_cluster<T: Ord>(identities: impl Iterator<Item = T>) -> Result<(), Failure> {
    match BTreeSet::from_iter(identities).len() {
        0 | 1 => Ok(()),
        _ => Err(Failure::Fatal(
            "the nodes in `url` belong to different clusters, so each would get only some of the records"
                .into(),
        )),
    }
}

fn refuse_or_warn(target: &Target, message: String) -> Result<(), Failure> {
    if target.scope() == Scope::Pipeline {
        return Err(Failure::Fatal(message));
    }
    warn(&format!("the records of an index may be held: {message}"));
    Ok(())
}

fn warn_of_new_indexes(absence: &str) {
    let mut warning = format!("{absence}, so the server will create it. Check the spelling of `index`");
    if fence::window() > DEFAULT_GC_DELETES {
        let seconds = fence::window().as_millis().div_ceil(1_000);
        warning += &format!(", and that an index template sets `index.gc_deletes` to {seconds}s or more");
    }
    warn(&warning);
}

fn warn_of_no_access(name: &str) {
    warn(&format!(
        "the server doesn't show the definition of `{name}`, so keylane can't check its `index.gc_deletes`, its \
         `_source` or its aliases. The privilege `view_index_metadata`, or `indices:admin/get` in OpenSearch, allows that"
    ));
}
