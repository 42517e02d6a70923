//! What the forge does when it is told to merge, its merge queue included.

use std::sync::Arc;

use lightsout_core::IssueKey;
use lightsout_core::gate::MergeQueue;
use lightsout_orchestrator::Focus;
use tokio::time::sleep;

use super::webhooks;
use crate::sim::Sim;
use crate::sim::dice::{ms, seconds};
use crate::world::BASE;

/// The pull request has just been merged.
pub(in crate::sim) fn announce(sim: &Arc<Sim>, issue: &IssueKey) {
    let id = sim.outside.facts().pulls[issue].id.clone();
    webhooks::repository_changed(sim, issue, Focus::PullRequest(id));
    webhooks::repository_changed(sim, issue, Focus::Branch(BASE.to_owned()));
}

pub(in crate::sim) fn work_the_queue(sim: &Arc<Sim>, issue: &IssueKey) {
    let issue = issue.clone();
    sim.errand(async move |sim| {
        sleep(sim.dice.time(ms(100), seconds(20))).await;
        let (ejects, mut facts) = (sim.dice.one_in(3), sim.outside.facts());
        let pull = facts.pulls.get_mut(&issue).unwrap();
        if pull.facts.queue != MergeQueue::Holding || pull.ended.is_some() {
            return;
        } else if ejects {
            pull.facts.queue = MergeQueue::Ejected { jobs: Vec::new() };
        } else {
            facts.merge(&issue);
        }
        drop(facts);
        announce(sim, &issue);
    });
}
