//! What follows a spec: questions, a person's go-ahead, or the build.

use super::Next;
use crate::protocol::{Feedback, Spec};
use crate::role::Step;
use crate::{Command, CommitSha, Notice, Order, Phase, Task};

pub(super) fn vet(spec: &Spec) -> Result<(), &'static str> {
    if spec.output.acceptance_command.is_some() && spec.red_run.is_none() {
        return Err("the acceptance tests were not seen to fail on the base");
    }
    Ok(())
}

impl Next<'_> {
    pub(super) fn on_specified(&mut self, task: &Task, order: Order, head: CommitSha, spec: Spec) {
        let questions = spec.output.questions.clone();
        self.pushed(head.clone());
        self.settle_requests(
            task,
            &format!("The spec was revised in {head}: {}", spec.output.summary),
        );
        self.issue.spec = Some(spec);
        self.issue.spec_outdated = task.revision != self.issue.revision;

        if self.issue.spec_outdated {
            self.queue(Order::new(Step::Spec));
        } else if questions.is_empty() {
            // The implementer should know that its appeal was heard.
            let appeals =
                order.feedback.into_iter().filter(|it| matches!(it, Feedback::DisputedTests(_)));
            self.build_when_cleared(appeals.fold(Order::new(Step::Implement), Order::with));
        } else {
            self.commands.push(Command::Announce(Notice::Questions(questions.clone())));
            self.issue.phase = Phase::AwaitingAnswer { questions };
        }
    }

    pub(super) fn build_when_cleared(&mut self, order: Order) {
        if self.issue.cleared_to_build || self.issue.target.auto_ready {
            self.queue(order);
        } else {
            self.commands.push(Command::Announce(Notice::SpecReady));
            self.issue.phase = Phase::AwaitingReady;
        }
    }
}
