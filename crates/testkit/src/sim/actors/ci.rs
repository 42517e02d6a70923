//! The repository's CI, which starts at a push and so may well report before the worker does.

use std::sync::Arc;

use lightsout_core::{CiResult, CommitSha, IssueKey};
use lightsout_orchestrator::Focus;
use lightsout_orchestrator::ports::Ci;
use tokio::time::sleep;

use super::webhooks;
use crate::sim::dice::{ms, seconds};
use crate::sim::invariants::Seen;
use crate::sim::{Fault, Sim};
use crate::world::{green, red};

pub(super) fn start(sim: &Arc<Sim>, issue: &IssueKey, head: &CommitSha) {
    if !sim.plan.has_ci || sim.strikes(Fault::CiNever, issue) {
        return;
    }
    let (issue, head) = (issue.clone(), head.clone());
    sim.errand(async move |sim| {
        if sim.strikes(Fault::CiLate, &issue) {
            sleep(sim.dice.time(seconds(20), seconds(200))).await;
        }
        loop {
            sleep(sim.dice.time(ms(20), seconds(5))).await;
            show(sim, &issue, &head, verdict(sim, &issue));
            if !sim.strikes(Fault::CiFlaps, &issue) {
                return;
            }
            if sim.dice.one_in(2) {
                sleep(sim.dice.time(ms(100), seconds(10))).await;
                show(sim, &issue, &head, Ci::Pending);
            }
        }
    });
}

pub(in crate::sim) fn rerun(sim: &Arc<Sim>, issue: &IssueKey, head: &CommitSha, run: &str) {
    let shown = sim.outside.facts().ci.as_ref().and_then(|runs| runs.get(head).cloned());
    if matches!(shown, Some(Ci::Red(red)) if red.id == run) {
        show(sim, issue, head, Ci::Pending);
        start(sim, issue, head);
    }
}

fn verdict(sim: &Sim, issue: &IssueKey) -> Ci {
    if sim.strikes(Fault::CiRed, issue) {
        red(&sim.number().to_string(), !sim.dice.one_in(3))
    } else if sim.dice.one_in(10) {
        Ci::Finished(CiResult::Inconclusive { jobs: vec!["lint".to_owned()] })
    } else {
        green()
    }
}

fn show(sim: &Arc<Sim>, issue: &IssueKey, head: &CommitSha, ci: Ci) {
    sim.note(format_args!("{issue}: CI on {} is {ci:?}", head.short()));
    sim.see(Seen::Ci { head, ci: &ci });
    sim.outside.facts().ci.as_mut().unwrap().insert(head.clone(), ci);
    webhooks::repository_changed(sim, issue, Focus::Commit(head.clone()));
}
