//! Waiting for the repository's CI, and what its verdict means.

use super::{Handled, Next};
use crate::protocol::Feedback;
use crate::role::Step;
use crate::{CiResult, Command, CommitSha, Escalation, Ignored, Order, Phase, RedRun};

impl Next<'_> {
    pub(super) fn await_ci(&mut self) {
        let Some(head) = self.issue.head.clone() else { return self.queue(self.first_order()) };
        if self.issue.build.as_ref().is_some_and(|build| build.head != head) {
            return self.queue(Order::new(Step::Implement).with(Feedback::NewCommits));
        }
        self.issue.ci = None;
        self.issue.phase =
            Phase::AwaitingCi { head, deadline: self.ctx.now + self.ctx.limits.time_for_ci };
        self.publish();
        // CI may have reported before the worker did.
        self.commands.push(Command::CheckPullRequest);
    }

    pub(super) fn on_ci_finished(&mut self, head: &CommitSha, result: CiResult) -> Handled {
        // A slow run can report after a newer push has replaced its commit.
        let (Phase::AwaitingCi { head: awaited, .. }
        | Phase::Escalated { reason: Escalation::CiSilent { head: awaited }, .. }) =
            &self.issue.phase
        else {
            return Err(Ignored::StaleHead);
        };
        if awaited != head {
            return Err(Ignored::StaleHead);
        }
        self.issue.ci = Some(result);
        self.review_or_conclude(head.clone());
        Ok(())
    }

    pub(super) fn on_ci_failed(&mut self, head: CommitSha, run: RedRun) -> Handled {
        // Before the build, CI is meant to be red: spec's tests are there and the feature is not.
        if !self.issue.phase.is_judging_head() || self.issue.head.as_ref() != Some(&head) {
            return Err(Ignored::StaleHead);
        }
        if self.issue.rerun.as_ref() == Some(&run.id) {
            return Err(Ignored::NoChange);
        }
        self.halt();
        if run.can_rerun && self.issue.rerun.is_none() {
            self.issue.rerun = Some(run.id.clone());
            self.commands.push(Command::RerunCi { head, run: run.id });
            self.await_ci();
        } else {
            let names: Vec<_> = run.jobs.iter().map(|job| job.name.as_str()).collect();
            let failure = format!("CI is red: {}", names.join(", "));
            self.issue.ci = None;
            self.rework(Order::new(Step::Implement).with(Feedback::RedCi(run.jobs)), failure);
        }
        Ok(())
    }
}
