//! The branch and its pull request, which people can change at any time.

use super::{Handled, Next};
use crate::role::Step;
use crate::{Command, CommitSha, Escalation, Ignored, Phase, PullRequest};

impl Next<'_> {
    /// A task has reported the commit that it left on the branch.
    pub(super) fn pushed(&mut self, head: CommitSha) {
        self.issue.afresh = false;
        self.move_head(Some(head));
        self.publish();
    }

    fn move_head(&mut self, head: Option<CommitSha>) {
        if self.issue.head != head {
            self.issue.head = head;
            (self.issue.ci, self.issue.rerun) = (None, None);
        }
    }

    pub(super) fn publish(&mut self) {
        if !self.commands.contains(&Command::PublishPullRequest) {
            self.commands.push(Command::PublishPullRequest);
        }
    }

    pub(super) fn on_pull_request_opened(&mut self, pull_request: PullRequest) -> Handled {
        if self.issue.pull_request.replace(pull_request.clone()) == Some(pull_request) {
            return Err(Ignored::NoChange);
        }
        Ok(())
    }

    pub(super) fn on_branch_seen(
        &mut self,
        expected: Option<&CommitSha>,
        head: Option<CommitSha>,
    ) -> Handled {
        // A task pushed and reported while the forge was being asked.
        if expected != self.issue.head.as_ref() {
            return Err(Ignored::StaleHead);
        }
        if head == self.issue.head || self.issue.phase == Phase::Merged {
            return Err(Ignored::NoChange);
        }
        let ours =
            self.issue.tasks.iter().any(|task| task.granted.is_some() && task.granted == head);

        if head.is_none() {
            self.move_head(None);
            if !self.issue.afresh {
                self.halt();
                self.issue.phase = Phase::Closed;
            }
        } else if self.issue.head.is_none() && !ours {
            return self.on_foreign_branch();
        } else if self.issue.phase.is_judging_head() {
            // A person's commits are kept, but nothing said of the old head holds for the new one.
            self.halt();
            self.move_head(head);
            self.await_ci();
        } else {
            self.move_head(head);
            if let Phase::Escalated { resume, .. } | Phase::Cancelled { resume } =
                &mut self.issue.phase
                && resume.order().is_some_and(|order| order.step == Step::Review)
                && let Some(head) = self.issue.head.clone()
            {
                **resume = Phase::AwaitingCi { head, deadline: self.ctx.now };
            }
        }
        Ok(())
    }

    /// The factory neither builds on nor overwrites a branch that it did not create.
    fn on_foreign_branch(&mut self) -> Handled {
        if !matches!(self.issue.phase, Phase::Working { .. }) {
            return Err(Ignored::NoChange);
        }
        let cause = format!(
            "The branch {} exists already, and this factory did not make it. Rename or delete it.",
            self.issue.key.branch()
        );
        let resume = self.halt();
        self.escalate(Escalation::BrokenSetup { cause }, resume);
        Ok(())
    }

    pub(super) fn on_pull_request_ended(&mut self, ending: Phase) -> Handled {
        if self.issue.phase == ending
            || self.issue.phase == Phase::Merged
            || self.issue.pull_request.is_none()
        {
            return Err(Ignored::NoChange);
        }
        self.halt();
        self.issue.phase = ending;
        Ok(())
    }
}
