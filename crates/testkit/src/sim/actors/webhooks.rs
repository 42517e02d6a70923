//! How the tracker and the forge say that something has changed.

use std::sync::Arc;

use lightsout_core::{IssueKey, TicketRef};
use lightsout_orchestrator::{Focus, Signal};
use tokio::time::sleep;

use crate::sim::dice::{ms, seconds};
use crate::sim::{Fault, Sim};
use crate::world::{TRACKER, repo_of};

pub(super) fn ticket_changed(sim: &Arc<Sim>, issue: &IssueKey) {
    let ticket = TicketRef { tracker: TRACKER.to_owned(), id: issue.to_string() };
    send(sim, issue, Signal::Ticket(ticket));
}

pub(super) fn repository_changed(sim: &Arc<Sim>, issue: &IssueKey, focus: Focus) {
    let repo = sim.issue(issue).map_or_else(|| repo_of(issue), |issue| issue.target.repo.clone());
    send(sim, issue, Signal::Repository { repo, focus });
}

fn send(sim: &Arc<Sim>, issue: &IssueKey, signal: Signal) {
    // Polling finds what is edited, but neither pushes nor CI.
    if let Signal::Ticket(_) | Signal::Repository { focus: Focus::PullRequest(_), .. } = signal {
        sim.outside.facts().unannounced.push(signal.clone());
    }
    if sim.strikes(Fault::WebhookLost, issue) {
        return;
    }
    for _ in 0..=u8::from(sim.strikes(Fault::WebhookDoubled, issue)) {
        let longest = if sim.strikes(Fault::WebhookLate, issue) { seconds(60) } else { ms(500) };
        let (issue, signal) = (issue.clone(), signal.clone());
        sim.errand(async move |sim| {
            sleep(sim.dice.time(longest / 50, longest)).await;
            // Like a forge's own, it is not sent again if nobody takes it.
            sim.call(&issue, async |factory| factory.receive(vec![signal]).await).await;
        });
    }
}
