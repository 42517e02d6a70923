//! What follows a build: CI, or a dispute.

use super::{Next, queued};
use crate::output::{ACCEPTANCE, Check, CheckStatus, Dispute, DisputeKind, Evidence};
use crate::protocol::{Build, Feedback};
use crate::role::Step;
use crate::{CommitSha, Escalation, Order, Task};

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
        self.after_build(task, build);
    }

    /// The factory wrote no code, so the account of the change still holds.
    pub(super) fn on_caught_up(&mut self, task: &Task, head: CommitSha, evidence: Evidence) {
        self.pushed(head.clone());
        if let Some(mut build) = self.issue.build.take() {
            build.output.disputes.clear();
            self.after_build(task, Build { head, evidence, ..build });
        }
    }

    fn after_build(&mut self, task: &Task, build: Build) {
        let disputes = build.output.disputes.clone();
        self.issue.build = Some(build);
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
