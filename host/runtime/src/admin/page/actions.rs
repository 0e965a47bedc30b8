//! The routes that retry or skip held records.
//!
//! A bulk action has two steps. `plan` finds the records, and the page asks about their number. `apply` then changes
//! those records, and none that were held meanwhile.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::{Extension, Json};
use keylane_core::guard::held::{Reason, RowId};
use keylane_store::HeldRow;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::filter::Filter;
use super::held::place;
use super::{ApiError, Shared, no_longer_held, registration};
use crate::operator::command::{OperatorCommand, change_for, result_words};
use crate::operator::plan::Plan;

const MAX_PLANS: usize = 8;
const PLANNING_TIME: Duration = Duration::from_secs(10);

/// After this time, `apply` reports its progress, and the page asks it to go on.
const APPLYING_TIME: Duration = Duration::from_secs(1);

const RETRY: OperatorCommand = OperatorCommand::Retry { force: false };
const FORCE: OperatorCommand = OperatorCommand::Retry { force: true };
const SKIP: OperatorCommand = OperatorCommand::Skip { gap: false };
const ACTIONS: [(&str, OperatorCommand); 4] =
    [("retry", RETRY), ("force", FORCE), ("gap", OperatorCommand::Skip { gap: true }), ("skip", SKIP)];

/// The newest plans that have not been applied to their end.
#[derive(Default)]
pub(super) struct Plans(Mutex<VecDeque<SavedPlan>>);

struct SavedPlan {
    /// Random, so that a page can't apply another plan after the process has restarted.
    id: u64,
    pipeline: String,
    plan: Plan,
}

impl Plans {
    fn save(&self, plan: SavedPlan) {
        let mut plans = self.0.lock();
        plans.truncate(MAX_PLANS - 1);
        plans.push_front(plan);
    }

    fn take(&self, pipeline: &str, id: u64) -> Option<SavedPlan> {
        let mut plans = self.0.lock();
        let index = plans.iter().position(|saved| saved.id == id && saved.pipeline == pipeline)?;
        plans.remove(index)
    }
}

/// The names of the actions that the page offers for `row`. `selected_reason` is the reason in the page's filter.
pub(super) fn offered(row: &HeldRow, selected_reason: Option<Reason>) -> Vec<&'static str> {
    let applies = |command| change_for(command, row, selected_reason).is_ok();
    let is_offered = |command: OperatorCommand| {
        applies(command)
            && (row.request.is_none() || command == SKIP)
            && (command != FORCE || !applies(RETRY))
    };
    ACTIONS.into_iter().filter(|(_, command)| is_offered(*command)).map(|(name, _)| name).collect()
}

fn command_named(name: &str) -> Result<OperatorCommand, ApiError> {
    let found = ACTIONS.into_iter().find(|(known, _)| *known == name).map(|(_, command)| command);
    found.ok_or_else(|| ApiError(StatusCode::NOT_FOUND, "there is no such action".into()))
}

/// Acts on one record. The filter's reason, if it has one, is the reason that the operator saw.
pub(super) async fn resolve(
    server: Shared,
    Path((name, row, action)): Path<(String, i64, String)>,
    Query(filter): Query<Filter>,
) -> Result<StatusCode, ApiError> {
    let view = server.find(&name)?;
    let mut plan = Plan::new(command_named(&action)?, None);
    let mut store = view.store().await?;
    let rows = store.held_rows().find(&name, vec![RowId(row)]).await?;
    let held = rows.first().ok_or_else(no_longer_held)?;
    if filter.reason()?.is_some_and(|seen| seen != held.reason) {
        let message = format!("that record is now held as `{}`, so nothing was done", held.reason.name());
        return Err(ApiError(StatusCode::CONFLICT, message));
    }
    plan.add(&rows);
    if let Some((_, why)) = plan.unchanged.keys().next() {
        return Err(ApiError(
            StatusCode::CONFLICT,
            format!("this action doesn't apply to such records: {why}"),
        ));
    }
    let registration = registration(&mut store, &name).await?;
    if plan.apply_next(&mut store, &registration).await? == 0 {
        return Err(no_longer_held());
    }
    view.pipeline
        .span()
        .in_scope(|| tracing::info!("an operator has requested `{action}` for {}", place(held)));
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn plan(
    server: Shared,
    Extension(plans): Extension<Arc<Plans>>,
    Path((name, action)): Path<(String, String)>,
    Query(filter): Query<Filter>,
) -> Result<Json<Value>, ApiError> {
    let view = server.find(&name)?;
    let mut plan = Plan::new(command_named(&action)?, filter.reason()?);
    let mut scan = filter.scan(view).await?;
    let started = Instant::now();
    let is_partial = loop {
        let Some(page) = scan.next_page(&mut *view.store().await?).await? else { break false };
        plan.add(&page);
        if started.elapsed() > PLANNING_TIME {
            break true;
        }
    };
    let id = fastrand::u64(..);
    let left: Vec<Value> = plan
        .unchanged
        .iter()
        .map(|((reason, _), count)| json!({ "reason": reason, "count": count }))
        .collect();
    let first = plan
        .first
        .as_ref()
        .map(|row| json!({ "key": row.key.as_ref().map(keylane_core::Key::quoted), "place": place(row) }));
    let answer = json!({
        "plan": id.to_string(),
        "count": plan.remaining(),
        "first": first,
        "left": left,
        "partial": is_partial,
    });
    plans.save(SavedPlan { id, pipeline: name, plan });
    Ok(Json(answer))
}

pub(super) async fn apply(
    server: Shared,
    Extension(plans): Extension<Arc<Plans>>,
    Path((name, id)): Path<(String, u64)>,
) -> Result<Json<Value>, ApiError> {
    let view = server.find(&name)?;
    let expired =
        || ApiError(StatusCode::NOT_FOUND, "the selection has expired; select the records again".into());
    let mut saved = plans.take(&name, id).ok_or_else(expired)?;
    let registration = registration(&mut *view.store().await?, &name).await?;
    let started = Instant::now();
    let mut changed = 0_u64;
    while !saved.plan.is_done() && started.elapsed() < APPLYING_TIME {
        changed += saved.plan.apply_next(&mut *view.store().await?, &registration).await?;
    }
    let (_, result) = result_words(saved.plan.command);
    view.pipeline
        .span()
        .in_scope(|| tracing::info!("at an operator's request, {changed} records are {result}"));
    let remaining = saved.plan.remaining();
    if remaining > 0 {
        plans.save(saved);
    }
    Ok(Json(json!({ "changed": changed, "remaining": remaining })))
}
