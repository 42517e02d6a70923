//! What follows a build: CI, or a dispute.

use super::{Next, queued};
use crate::autonomy::EntryKind;
use crate::output::{ACCEPTANCE, Check, CheckStatus, Dispute, DisputeKind, Evidence};
use crate::protocol::{Build, Feedback};
use crate::risk::assess;
use crate::role::Step;
use crate::{CommitSha, Escalation, Issue, Order, Task};

impl Next<'_> {
    pub(super) fn vet_evidence(&self, evidence: &Evidence) -> Result<(), &'static str> {
        let has_acceptance =
            self.issue.spec.as_ref().is_some_and(|spec| spec.output.acceptance_command.is_some());
        let accepts =
            |check: &Check| check.name == ACCEPTANCE && check.status == CheckStatus::Passed;
        if evidence.status() == CheckStatus::Failed {
            Err("a check fails, and nothing is disputed")
        } else if has_acceptance && !evidence.checks.iter().any(accepts) {
            Err("the acceptance tests were not seen to pass")
        } else {
            Ok(())
        }
    }

    pub(super) fn on_implemented(&mut self, task: &Task, build: Build) {
        self.pushed(build.head.clone());
        let reply = match build.output.disputes.first() {
            Some(dispute) => format!(
                "The implementer disputes the {} \"{}\": {}",
                dispute.kind, dispute.subject, dispute.reason
            ),
            None => format!("Worked on in {}. {}", build.head, build.output.summary),
        };
        self.settle_requests(task, &reply);
        self.follow_the_change(&build, false);
        self.after_build(task, build);
    }

    /// The factory wrote no code, so the account of the change still holds.
    pub(super) fn on_caught_up(&mut self, task: &Task, head: CommitSha, evidence: Evidence) {
        self.pushed(head.clone());
        let Some(mut before) = self.issue.build.clone() else { return };
        let is_same =
            !evidence.fingerprint.is_empty() && evidence.fingerprint == before.evidence.fingerprint;
        before.output.disputes.clear();
        let build = Build { head, evidence, ..before };
        self.follow_the_change(&build, is_same);
        self.after_build(task, build);
    }

    /// What was said of the change still holds if the change is the same, on whatever base.
    fn follow_the_change(&mut self, build: &Build, is_same: bool) {
        // A fingerprint can miss a moved hunk, so only the factory's own merges are taken on trust.
        let order = self.issue.phase.order();
        let is_a_persons = order.is_none_or(|order| order.feedback.contains(&Feedback::NewCommits));
        for review in self.issue.reviews.values_mut() {
            review.current &= is_same && !is_a_persons;
            if review.current {
                review.head = build.head.clone();
            }
        }
        match &mut self.issue.offer {
            Some(offer) if is_same => (offer.head, offer.touched) = (build.head.clone(), false),
            Some(offer) if offer.touched => {
                self.judged(EntryKind::Disagreement, "corrected by a commit")
            }
            _ => self.issue.offer = None,
        }
    }

    pub(super) fn assess_risk(&mut self) {
        let Issue { build, spec, risk_rules, risk, .. } = &mut self.issue;
        *risk = build.as_ref().map(|build| assess(&build.evidence, spec.as_ref(), risk_rules));
    }

    fn after_build(&mut self, task: &Task, build: Build) {
        let disputes = build.output.disputes.clone();
        self.issue.build = Some(build);
        self.assess_risk();
        if task.revision != self.issue.revision {
            self.queue(self.first_order());
        } else if disputes.is_empty() {
            self.await_ci();
        } else {
            self.on_disputed(disputes);
        }
    }

    /// A test goes back to spec, once. Anything else is for a person, so that agents never argue
    /// in a circle.
    fn on_disputed(&mut self, disputes: Vec<Dispute>) {
        let tests: Vec<_> =
            disputes.iter().filter(|it| it.kind == DisputeKind::Test).cloned().collect();
        if tests.is_empty() || self.issue.spec.is_none() {
            return self
                .escalate(Escalation::Disputes(disputes), queued(Order::new(Step::Implement)));
        }
        let only_tests = tests.len() == disputes.len();
        let appeal = Order::new(Step::Spec).with(Feedback::DisputedTests(tests));
        if only_tests && !self.issue.tests_disputed {
            self.issue.tests_disputed = true;
            self.queue(appeal);
        } else {
            self.escalate(Escalation::Disputes(disputes), queued(appeal));
        }
    }
}
