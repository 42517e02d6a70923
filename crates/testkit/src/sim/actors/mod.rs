//! Everyone and everything that acts on the factory from outside.

pub(super) mod ci;
pub(super) mod merging;
pub(super) mod operator;
pub(super) mod people;
mod results;
mod webhooks;
pub(super) mod worker;

use std::sync::Arc;

use lightsout_core::gate::MergeQueue;
use lightsout_core::{CommitSha, IssueKey};
use lightsout_orchestrator::Focus;

use super::{Sim, node};

/// Starts the actors that are always there. The others are started by what they answer to.
pub(super) fn start(sim: &Arc<Sim>) {
    for _ in 0..sim.plan.orchestrators {
        sim.spawn(node::keep_running(sim.clone()));
    }
}

/// A commit lands on the issue's branch.
fn land(sim: &Arc<Sim>, issue: &IssueKey, head: &CommitSha) {
    sim.note(format_args!("{issue}: the branch is at {}", head.short()));
    let mut facts = sim.outside.facts();
    facts.branches.insert(issue.branch(), head.clone());
    let has_merge_queue = facts.has_merge_queue;
    if let Some(pull) = facts.pulls.get_mut(issue).filter(|_| has_merge_queue) {
        pull.facts.queue = MergeQueue::Open;
    }
    drop(facts);
    webhooks::repository_changed(sim, issue, Focus::Branch(issue.branch()));
    ci::start(sim, issue, head);
}
