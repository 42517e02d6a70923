//! Every way in which work can go wrong, and what each costs.

use std::time::Duration;

use super::{Handled, Next, queued};
use crate::landing::Stride;
use crate::protocol::{Failure, FailureKind, Feedback, Stage};
use crate::role::Step;
use crate::{Command, Departure, Escalation, Ignored, Order, Outage, Phase, TaskState};

/// The waits between attempts while a provider is down. After the last, a person is told.
const OUTAGE_WAIT_SECONDS: [u64; 11] = [10, 60, 120, 300, 600, 1200, 1800, 3600, 3600, 3600, 7200];

/// A worker that dies costs one step. Only a task that keeps dying in one place has failed.
const MAX_STALLS: u32 = 3;

impl Next<'_> {
    /// Spends one failure on another try, or hands the issue to a person when none is left.
    pub(super) fn rework(&mut self, order: Order, failure: String) {
        self.issue.failures += 1;
        let failures = self.issue.failures;
        if failures < self.ctx.limits.failures {
            self.queue(order);
        } else {
            self.escalate(
                Escalation::FailureBudgetSpent { failures, last: failure },
                queued(order),
            );
        }
    }

    pub(super) fn on_failed(&mut self, index: usize, order: Order, failure: Failure) {
        let task = &mut self.issue.tasks[index];
        task.state = TaskState::Failed(failure.clone());
        match (task.step, failure.kind) {
            (Step::Triage, FailureKind::Outage) => return self.on_triage_stalled(index),
            (Step::Triage, _) => return self.on_triaged(self.issue.tasks[index].remarks, None),
            _ => {}
        }
        let (role, wait) = (order.role.clone(), OUTAGE_WAIT_SECONDS.get(task.outages as usize));
        let cause = format!("{role} failed at {failure}");
        let order = self.order_after(index, order);
        match (failure.kind, wait) {
            (FailureKind::Work, _) => self.rework(order.with(Feedback::FailedTry(failure)), cause),
            (FailureKind::Setup, _) => {
                self.escalate(Escalation::BrokenSetup { cause }, queued(order))
            }
            (FailureKind::Exhausted, _) => {
                self.escalate(Escalation::TaskExhausted { role, failure }, queued(order))
            }
            (FailureKind::BranchMoved, _) => self.queue(order),
            (FailureKind::Outage, Some(&wait)) => {
                self.park(index, order, failure, Duration::from_secs(wait))
            }
            (FailureKind::Outage, None) => {
                self.issue.tasks[index].outages = 0;
                self.suspend(index);
                self.escalate(Escalation::LongOutage { failure }, queued(order))
            }
        }
    }

    /// Waits for an outage to pass. That is nobody's failure, so it spends none of the budget.
    fn park(&mut self, index: usize, order: Order, failure: Failure, wait: Duration) {
        self.issue.tasks[index].outages += 1;
        self.suspend(index);
        self.queue(order);
        if let Phase::Queued { outage, .. } = &mut self.issue.phase {
            *outage = Some(Outage { failure, retry_at: self.ctx.now + wait });
        }
    }

    /// The worker ended without a result.
    pub(super) fn on_lost(&mut self, index: usize, order: Order, cause: Departure) {
        match (cause, order.step) {
            // Its remarks are still waiting, and will get another task.
            (Departure::Dismissed, Step::Triage) => {}
            (Departure::Crashed { .. }, Step::Triage) => self.on_triage_stalled(index),
            (Departure::Dismissed, _) => {
                self.suspend(index);
                self.queue(self.order_after(index, order));
            }
            (Departure::Crashed { cause, progressed }, _) => {
                let task = &mut self.issue.tasks[index];
                task.stalls = if progressed { 0 } else { task.stalls + 1 };
                if task.stalls < MAX_STALLS {
                    self.suspend(index);
                    return self.queue(self.order_after(index, order));
                }
                // Its checkpoint may be what kills it, so the next try is a new task.
                let failure =
                    format!("{} crashed {MAX_STALLS} times in a row: {cause}", order.role);
                task.state = TaskState::Failed(Failure {
                    stage: Stage::Agent,
                    kind: FailureKind::Work,
                    message: cause,
                });
                self.rework(self.order_after(index, order), failure);
            }
        }
    }

    /// Taking "thanks" for an instruction costs a whole rebuild, so triage gets more tries first.
    fn on_triage_stalled(&mut self, index: usize) {
        let tasks = &mut self.issue.tasks;
        let before = tasks[..index].iter().rfind(|task| task.step == Step::Triage);
        tasks[index].stalls = before.map_or(0, |task| task.stalls % MAX_STALLS) + 1;
        if tasks[index].stalls == MAX_STALLS {
            self.on_triaged(self.issue.tasks[index].remarks, None);
        }
    }

    /// Keeps a task for another attempt, unless its instructions are out of date.
    fn suspend(&mut self, index: usize) {
        let task = &mut self.issue.tasks[index];
        task.state = if task.revision == self.issue.revision {
            TaskState::Suspended
        } else {
            TaskState::Stopped
        };
    }

    /// What to do after an unfinished task: the same again, unless a newer revision came meanwhile.
    fn order_after(&self, index: usize, order: Order) -> Order {
        if self.issue.tasks[index].revision == self.issue.revision {
            order
        } else {
            self.revised(order)
        }
    }

    pub(super) fn on_deadline_passed(&mut self) -> Handled {
        let now = self.ctx.now;
        let overdue = self.issue.tasks.iter().find(|task| {
            task.is_running() && task.allowance().is_some_and(|it| it.deadline <= now)
        });
        match (overdue.cloned(), self.issue.phase.clone()) {
            (Some(task), _) if task.step == Step::Triage => {
                self.stop_tasks(|task| task.step == Step::Triage);
                self.on_triaged(task.remarks, None);
            }
            (Some(task), Phase::Working { order }) => {
                self.halt();
                let order = self.order_after(task.number as usize - 1, order);
                self.rework(order, format!("{} was still running after its deadline", task.role));
            }
            (_, Phase::AwaitingCi { head, deadline }) if deadline <= now => {
                self.escalate(
                    Escalation::CiSilent { head: head.clone() },
                    Phase::AwaitingCi { head, deadline },
                );
            }
            (_, Phase::Merging { head, deadline, .. }) if deadline <= now => {
                self.leave_to_a_person(
                    head,
                    "the merge did not happen in the time allowed".to_owned(),
                );
            }
            _ => return Err(Ignored::NotDue),
        }
        Ok(())
    }

    pub(super) fn on_command_failed(&mut self, command: &Command, cause: String) -> Handled {
        let flow_depends_on_it = match command {
            Command::StartTask(attempt) => {
                self.running_task(attempt).is_ok_and(|task| task.step != Step::Triage)
            }
            Command::PublishPullRequest | Command::CheckPullRequest => {
                matches!(self.issue.phase, Phase::AwaitingCi { .. })
            }
            // The red run then stands, as it would on a forge without reruns.
            Command::RerunCi { run, .. } if self.issue.rerun.as_ref() == Some(run) => {
                self.issue.rerun = Some(String::new());
                self.commands.push(Command::CheckPullRequest);
                return Ok(());
            }
            Command::Merge => return self.on_merge_refused(cause),
            Command::Deploy => {
                let from = self.issue.rollout().cloned().ok_or(Ignored::NoChange)?;
                return self.on_rollout_moved(&from, Stride::Failed(cause));
            }
            Command::RerunCi { .. }
            | Command::ShowGate
            | Command::LeaveMergeQueue
            | Command::DeleteBranch
            | Command::StopTask(_)
            | Command::PostReview(_)
            | Command::Reply { .. }
            | Command::ShowStatus
            | Command::Announce(_) => false,
        };
        if !flow_depends_on_it {
            return Err(Ignored::NoChange);
        }
        let resume = self.halt();
        self.escalate(Escalation::BrokenSetup { cause }, resume);
        Ok(())
    }
}
