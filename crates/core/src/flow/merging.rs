//! From approval to the merge: the gate's rulings, taking turns, and what people made of a change.

use super::{Handled, Next};
use crate::autonomy::{Entry, EntryKind};
use crate::gate::{GateFacts, MergeQueue, Verdict, judge};
use crate::landing::{Landing, Offer, Rollout};
use crate::output::Risk;
use crate::protocol::Feedback;
use crate::role::Step;
use crate::{Command, CommitSha, Ignored, Issue, Notice, Order, Phase};

impl Next<'_> {
    pub(super) fn on_gate_facts(&mut self, facts: GateFacts) -> Handled {
        let issue = &self.issue;
        if !issue.phase.faces_the_gate()
            || issue.head.as_ref() != Some(&facts.head)
            || issue.class() != facts.class
        {
            return Err(Ignored::StaleHead);
        }
        let (before, ruling) = (issue.clone(), judge(issue, &facts));
        let (head, verdict) = (facts.head.clone(), ruling.verdict.clone());
        if self.issue.ruling.replace(ruling.clone()) != Some(ruling) {
            self.commands.push(Command::ShowGate);
            self.publish();
        }
        if let Some(name) = facts.forge.changes_requested_by.first() {
            self.judged(EntryKind::Disagreement, &format!("{name} asked for changes"));
        }

        match (self.issue.phase.clone(), verdict, facts.forge.queue.clone()) {
            (Phase::Merging { enqueued: true, .. }, _, MergeQueue::Ejected { jobs })
                if jobs.is_empty() =>
            {
                self.rework(
                    Order::new(Step::Implement).with(Feedback::Conflict),
                    "the merge queue could not merge it".to_owned(),
                );
            }
            (Phase::Merging { enqueued: true, .. }, _, MergeQueue::Ejected { jobs }) => {
                let order = Order::new(Step::Implement)
                    .with(Feedback::Conflict)
                    .with(Feedback::RedCi(jobs));
                self.rework(order, "CI is red in the merge queue".to_owned());
            }
            (Phase::Merging { enqueued: true, .. }, Verdict::Merge, MergeQueue::Holding) => {}
            (Phase::Merging { enqueued: true, .. }, Verdict::Merge, _) => {
                self.leave_to_a_person(head, "it was taken out of the merge queue".to_owned())
            }
            (Phase::Ready { .. } | Phase::Merging { .. }, Verdict::Merge, _) => self.merge(&facts),
            (Phase::Ready { .. } | Phase::Merging { .. }, verdict, _) => {
                self.issue.phase = Phase::Ready { head: head.clone() };
                self.issue.has_merge_turn = false;
                if verdict != Verdict::Waiting
                    && self.issue.offer.is_none()
                    && facts.forge.changes_requested_by.is_empty()
                {
                    self.issue.offer =
                        Some(Offer { head: head.clone(), class: facts.class, touched: false });
                    self.commands.push(Command::Announce(Notice::Approved { head }));
                }
            }
            _ => {}
        }
        if self.issue == before { Err(Ignored::NoChange) } else { Ok(()) }
    }

    /// Without a queue to test changes together, they go one at a time, each on top of the last.
    fn merge(&mut self, GateFacts { head, forge, .. }: &GateFacts) {
        self.issue.offer = None;
        self.issue.has_merge_turn = forge.queue == MergeQueue::Absent;
        match forge.behind.clone().filter(|_| self.issue.has_merge_turn) {
            Some(base) => {
                self.issue.conflict = Some((head.clone(), base));
                self.queue(Order::new(Step::Implement).with(Feedback::Conflict));
            }
            None if matches!(self.issue.phase, Phase::Merging { .. }) => {}
            None => {
                let deadline = self.ctx.now + self.ctx.limits.time_for_ci;
                self.issue.phase = Phase::Merging { head: head.clone(), enqueued: false, deadline };
                self.commands.push(Command::Merge);
            }
        }
    }

    pub(super) fn on_enqueued(&mut self, at: &CommitSha) -> Handled {
        match &mut self.issue.phase {
            Phase::Merging { head, enqueued, .. } if head == at => *enqueued = true,
            // It was stopped while the call was on its way.
            _ => self.commands.push(Command::LeaveMergeQueue),
        }
        Ok(())
    }

    pub(super) fn on_merge_refused(&mut self, why: String) -> Handled {
        let Phase::Merging { head, .. } = self.issue.phase.clone() else {
            return Err(Ignored::NoChange);
        };
        self.leave_to_a_person(head, why);
        Ok(())
    }

    pub(super) fn leave_to_a_person(&mut self, head: CommitSha, why: String) {
        self.issue.merge_refused = Some(why);
        self.issue.has_merge_turn = false;
        self.issue.phase = Phase::Ready { head };
        self.commands.push(Command::CheckPullRequest);
    }

    pub(super) fn on_merged(
        &mut self,
        head: CommitSha,
        commit: CommitSha,
        deploys: bool,
    ) -> Handled {
        if self.issue.landing.is_some() || self.issue.pull_request.is_none() {
            return Err(Ignored::NoChange);
        }
        if self.issue.offer.as_ref().is_some_and(|offer| offer.head == head) {
            self.judged(EntryKind::Agreement, "merged unchanged");
        } else {
            self.judged(EntryKind::Disagreement, "merged with further commits");
        }
        let by_gate =
            matches!(&self.issue.phase, Phase::Merging { head: merging, .. } if *merging == head);
        let (at, doing) = (self.ctx.now, "waiting for its turn".to_owned());
        let rollout = deploys.then_some(Rollout::Running { step: 0, since: at, doing });
        self.issue.landing = Some(Landing { head, commit, at, by_gate, rollout, incident: None });
        self.end(|_| Phase::Merged);
        self.commands.extend(by_gate.then_some(Command::DeleteBranch));
        self.commands.extend(deploys.then_some(Command::Deploy));
        Ok(())
    }

    /// A person has judged the head that was left to them, if there is one.
    pub(super) fn judged(&mut self, kind: EntryKind, what: &str) {
        // A revert says nothing of how well the factory builds.
        if let Some(offer) = self.issue.offer.take().filter(|_| self.issue.reverts.is_none()) {
            self.record(kind, offer.class, offer.head, what);
        }
    }

    pub(super) fn record(&mut self, kind: EntryKind, class: Risk, head: CommitSha, what: &str) {
        let (issue, at, what) = (self.issue.key.clone(), self.ctx.now, what.to_owned());
        self.entries.push(Entry { class, kind, issue, head, at, what });
    }

    /// Withdraws what the gate has said or set going, once the issue has moved on from there.
    pub(super) fn keep_the_gate_true(&mut self, before: &Issue) {
        let issue = &mut self.issue;
        // A comment may say not to merge, so the gate looks again when one comes and when it is read.
        if issue.remarks.is_empty() != before.remarks.is_empty()
            && matches!(issue.phase, Phase::Ready { .. } | Phase::Merging { .. })
        {
            self.commands.push(Command::CheckPullRequest);
        }
        let is_merging = matches!(issue.phase, Phase::Merging { .. } | Phase::Merged);
        if matches!(before.phase, Phase::Merging { enqueued: true, .. }) && !is_merging {
            self.commands.push(Command::LeaveMergeQueue);
        }
        let is_approved = is_merging || matches!(issue.phase, Phase::Ready { .. });
        let moved_on =
            issue.head != before.head || issue.phase.name() != before.phase.name() && !is_approved;
        if moved_on && issue.landing.is_none() && issue.ruling.take().is_some() {
            self.commands.push(Command::ShowGate);
        }
        let catches_up = |order: &Order| order.feedback == [Feedback::Conflict];
        issue.has_merge_turn &= match &issue.phase {
            Phase::Queued { order, outage: None } | Phase::Working { order } => catches_up(order),
            phase => matches!(
                phase,
                Phase::AwaitingCi { .. } | Phase::Ready { .. } | Phase::Merging { .. }
            ),
        };
    }
}
