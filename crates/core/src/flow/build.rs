//! What follows a build: CI, or a dispute.

use super::{Next, queued};
use crate::output::{ACCEPTANCE, CheckStatus, Dispute, DisputeKind};
use crate::protocol::{Build, Feedback, Spec};
use crate::role::Step;
use crate::{Escalation, Order};

pub(super) fn vet(build: &Build, spec: Option<&Spec>) -> Result<(), &'static str> {
    let expects_acceptance = spec.is_some_and(|spec| spec.output.acceptance_command.is_some());
    let accepted = (build.evidence.checks.iter())
        .any(|check| check.name == ACCEPTANCE && check.status == CheckStatus::Passed);
    if !build.output.disputes.is_empty() {
        Ok(())
    } else if build.evidence.status() == CheckStatus::Failed {
        Err("a check fails, and nothing is disputed")
    } else if expects_acceptance && !accepted {
        Err("the acceptance tests were not seen to pass")
    } else {
        Ok(())
    }
}

impl Next<'_> {
    pub(super) fn on_implemented(&mut self, build: Build, superseded: bool) {
        let disputes = build.output.disputes.clone();
        self.pushed(build.head.clone());
        self.issue.build = Some(build);

        if superseded {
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
