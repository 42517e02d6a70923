//! `lightsout run`: a whole factory for one issue, for as long as that issue has work.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use lightsout_core::{Escalation, Hold, Instruction, Issue, IssueKey, Phase};
use lightsout_orchestrator::{Orchestrator, Status};
use tokio::time::timeout;

use super::filing::{Draft, text_of};
use super::person::Person;
use super::worker::check_host;
use super::{Exit, interruption};
use crate::cli::Run;
use crate::factory::{Factory, scope_of};
use crate::home::Seat;
use crate::view::{self, Live};

/// Other processes share the store, and this is how soon their changes are noticed.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// How long the last worker gets to clear up after its result.
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn run(factory: &Factory, args: Run) -> Result<Exit> {
    let key = match (args.issue, args.text) {
        (Some(key), _) => take_up(factory, &key, args.filing.yes).await?,
        (None, text) => {
            let text = text_of(text.unwrap_or_default())?;
            let draft = Draft::new(factory, &env::current_dir()?, &text, &args.filing).await?;
            // A missing key, role or sandbox is refused before there is an issue to clean up.
            factory.orchestrator.read_base(&draft.ticket.target).await?;
            check_host(&factory.home).await?;
            draft.file(factory).await?
        }
    };
    let (status, exit) = carry(factory, &key, &Person::detect()).await?;
    if exit == Exit::Interrupted {
        view::tell("\nInterrupted. No worker is left running, and the issue is kept.");
    }
    view::conclude(&status, args.json, matches!(exit, Exit::Failed | Exit::Usage));
    Ok(exit)
}

/// Readies an existing issue to go on.
async fn take_up(factory: &Factory, key: &IssueKey, yes: bool) -> Result<IssueKey> {
    let Issue { key, phase, .. } = factory.refresh(key).await?.issue;
    // Neither of these was the work's fault, so running again is all the retry that they need.
    if matches!(
        phase,
        Phase::Escalated { reason: Escalation::BrokenSetup { .. }, .. }
            | Phase::Queued { outage: Some(_), .. }
    ) {
        let _ = factory.orchestrator.instruct(&key, Instruction::Retry).await?;
    }
    if yes {
        let _ = factory.orchestrator.instruct(&key, Instruction::Ready).await?;
    }
    Ok(key)
}

/// Works on the issue until it is finished or waits for someone who is not there.
pub(super) async fn carry(
    factory: &Factory,
    key: &IssueKey,
    person: &Person,
) -> Result<(Status, Exit)> {
    let interrupted = interruption()?;
    let Seat { listener, lock: _lock } =
        (factory.home.take_seat(key.as_str())?).with_context(|| {
            format!("another `lightsout run` is working on {key}; see `lightsout issue show {key}`")
        })?;
    let orchestrator = Arc::new(factory.orchestrator_at(key.as_str())?);
    let issue = factory.status(key).await?.issue;
    let scope = scope_of(&issue);
    let mut live = Live::start(&orchestrator, &issue).await?;

    let api = axum::serve(listener, lightsout_web::task_routes(orchestrator.clone()));
    let api = tokio::spawn(api.into_future());
    let ending = tokio::select! {
        rested = watch(&orchestrator, key, &mut live, person) => rested.map(Some),
        error = orchestrator.drive(&scope, SWEEP_INTERVAL) => Err(anyhow!(error)),
        () = interrupted => Ok(None),
    };
    drop(live);

    // However this ended, no worker may go on spending money with nobody watching.
    let issue = factory.status(key).await?.issue;
    for task in issue.live_tasks() {
        orchestrator.dismiss(&issue.attempt_of(task)).await?;
    }
    api.abort();
    orchestrator.settle(&scope).await?;
    Ok((factory.status(key).await?, ending?.unwrap_or(Exit::Interrupted)))
}

async fn watch(
    orchestrator: &Orchestrator,
    key: &IssueKey,
    live: &mut Live,
    person: &Person,
) -> Result<Exit> {
    let mut changes = orchestrator.changes();
    loop {
        changes.mark_unchanged();
        let status = orchestrator.status(key).await?.context("the issue is gone from the store")?;
        live.update(orchestrator, &status).await?;
        let Some(exit) = resting_exit(&status) else {
            let _ = timeout(REDRAW_INTERVAL, changes.changed()).await;
            continue;
        };

        live.hide();
        match person.consult(&status.issue).await {
            Some(instruction) => {
                if let Err(ignored) = orchestrator.instruct(key, instruction).await? {
                    view::tell(&format!("Not taken: {ignored}."));
                }
            }
            None => {
                let _ = timeout(CLEAN_UP_PATIENCE, async {
                    while orchestrator.has_worker(key).await == Ok(true) {
                        let _ = changes.changed().await;
                    }
                })
                .await;
                return Ok(exit);
            }
        }
    }
}

/// `None` while the issue can get further by itself.
fn resting_exit(Status { issue, hold, .. }: &Status) -> Option<Exit> {
    if issue.live_tasks().next().is_some() {
        return None;
    }
    match (&issue.phase, hold) {
        (Phase::Ready { .. } | Phase::Merged, _) => Some(Exit::Success),
        (Phase::Escalated { reason: Escalation::BrokenSetup { .. }, .. }, _) => Some(Exit::Usage),
        (Phase::Escalated { .. } | Phase::Cancelled { .. } | Phase::Closed, _) => {
            Some(Exit::Failed)
        }
        (Phase::Queued { .. }, Some(Hold::Outage { .. })) => Some(Exit::Failed),
        (Phase::Queued { .. }, Some(Hold::Paused | Hold::DayCapReached)) => Some(Exit::Waiting),
        (Phase::Blocked { .. } | Phase::AwaitingAnswer { .. } | Phase::AwaitingReady, _) => {
            Some(Exit::Waiting)
        }
        (
            Phase::New | Phase::Queued { .. } | Phase::Working { .. } | Phase::AwaitingCi { .. },
            _,
        ) => None,
    }
}
