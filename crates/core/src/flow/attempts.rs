//! The life of a task: admission, launch, the push grant, and every way that an attempt can end.

use std::time::Duration;

use super::{Handled, Next, queued};
use crate::protocol::{Failure, FailureKind, Feedback, Outcome, PushRequest, Report, Stage};
use crate::role::Step;
use crate::{
    Allowance, AttemptId, Command, Departure, Escalation, Hold, Ignored, Name, Order, Outage,
    Phase, Spend, Task, TaskState, Timestamp, Usd,
};

/// A worker watches its own deadline. The orchestrator steps in only this long after it.
const DEADLINE_GRACE: Duration = Duration::from_secs(5 * 60);

/// The waits between attempts while a provider is down. After the last, a person is told.
const OUTAGE_WAIT_SECONDS: [u64; 11] = [10, 60, 120, 300, 600, 1200, 1800, 3600, 3600, 3600, 7200];

impl Next<'_> {
    pub(super) fn on_admitted(&mut self, budget: Usd) -> Handled {
        let Phase::Queued { order, .. } = self.issue.phase.clone() else {
            return Err(Ignored::Held(Hold::NotQueued));
        };
        if self.issue.live_tasks().next().is_some() {
            return Err(Ignored::Held(Hold::Stopping));
        }
        let suspended = self.issue.tasks.iter().position(|task| task.state == TaskState::Suspended);
        let index = suspended.unwrap_or_else(|| self.add_task(&order));

        let Self { issue, ctx, .. } = self;
        let task = &mut issue.tasks[index];
        let deadline =
            ctx.now + ctx.limits.time_per_task.saturating_sub(task.worked) + DEADLINE_GRACE;
        task.attempt += 1;
        task.state = TaskState::Running(Allowance { since: ctx.now, deadline, budget });
        issue.phase = Phase::Working { order };
        self.commands.push(Command::StartTask(self.issue.attempt_of(&self.issue.tasks[index])));
        Ok(())
    }

    fn add_task(&mut self, order: &Order) -> usize {
        let tasks = &mut self.issue.tasks;
        tasks.push(Task {
            number: tasks.last().map_or(1, |last| last.number + 1),
            step: order.step,
            role: order.role.clone(),
            revision: self.issue.revision,
            attempt: 0,
            state: TaskState::Suspended,
            spend: Spend::default(),
            worked: Duration::ZERO,
            outages: 0,
            role_hash: None,
            model: None,
            granted: None,
        });
        tasks.len() - 1
    }

    pub(super) fn on_launching(
        &mut self,
        attempt: &AttemptId,
        role_hash: String,
        model: String,
        reviewers: Vec<Name>,
    ) -> Handled {
        let task = self.running_task(attempt)?;
        (task.role_hash, task.model) = (Some(role_hash), Some(model));
        self.issue.reviewers = reviewers;
        Ok(())
    }

    pub(super) fn on_push_requested(&mut self, attempt: &AttemptId, push: PushRequest) -> Handled {
        let head = self.issue.head.clone();
        let task = self.running_task(attempt)?;
        if task.step == Step::Review {
            return Err(Ignored::ReadOnlyRole);
        }
        if push.old_head != head {
            return Err(Ignored::StaleHead);
        }
        task.granted = Some(push.new_head);
        Ok(())
    }

    pub(super) fn on_reported(&mut self, attempt: &AttemptId, report: Report) -> Handled {
        let Some((index, order)) = self.end_attempt(attempt, report.spend, self.ctx.now)? else {
            return Ok(());
        };
        let outcome = match self.vet(&self.issue.tasks[index], &report.outcome) {
            Ok(()) => report.outcome,
            Err(message) => {
                let message = message.to_owned();
                Outcome::Failed(Failure { stage: Stage::Report, kind: FailureKind::Work, message })
            }
        };
        self.issue.tasks[index].state = TaskState::Done;
        let superseded = self.issue.tasks[index].revision != self.issue.revision;
        match outcome {
            Outcome::Specified { head, spec } => self.on_specified(order, head, spec, superseded),
            Outcome::Implemented(build) => self.on_implemented(build, superseded),
            Outcome::Reviewed { head, output } => self.on_reviewed(order.role, head, output),
            Outcome::Failed(failure) => self.on_failed(index, order, failure),
        }
        Ok(())
    }

    /// Holds a result against what the orchestrator knows, whatever the worker has checked.
    fn vet(&self, task: &Task, outcome: &Outcome) -> Result<(), &'static str> {
        let head = match (task.step, outcome) {
            (_, Outcome::Failed(_)) => return Ok(()),
            (Step::Spec, Outcome::Specified { head, spec }) => {
                super::spec::vet(spec).map(|()| head)?
            }
            (Step::Implement, Outcome::Implemented(build)) => {
                super::build::vet(build, self.issue.spec.as_ref()).map(|()| &build.head)?
            }
            (Step::Review, Outcome::Reviewed { head, .. }) => head,
            _ => return Err("the result is of another role's kind"),
        };
        if [&task.granted, &self.issue.head].into_iter().flatten().any(|known| known == head) {
            Ok(())
        } else {
            Err("the result names a commit that is neither the branch's head nor a granted push")
        }
    }

    pub(super) fn on_worker_gone(
        &mut self,
        attempt: &AttemptId,
        spend: Spend,
        last_seen: Timestamp,
        cause: Departure,
    ) -> Handled {
        let Some((index, order)) = self.end_attempt(attempt, spend, last_seen)? else {
            return Ok(());
        };
        let order = self.suspend(index, order);
        match cause {
            Departure::Dismissed => self.queue(order),
            Departure::Crashed(cause) => {
                let failure = format!("{} crashed: {cause}", order.role);
                self.rework(order, failure);
            }
        }
        Ok(())
    }

    fn on_failed(&mut self, index: usize, order: Order, failure: Failure) {
        if failure.kind == FailureKind::Outage {
            return self.park(index, order, failure);
        }
        self.issue.tasks[index].state = TaskState::Failed(failure.clone());
        let role = order.role.clone();
        let order = self.order_after(index, order);
        let cause = format!("{role} failed at {failure}");
        match failure.kind {
            FailureKind::Work => self.rework(order.with(Feedback::FailedTry(failure)), cause),
            FailureKind::Setup => self.escalate(Escalation::BrokenSetup { cause }, queued(order)),
            FailureKind::Exhausted => {
                self.escalate(Escalation::TaskExhausted { role, failure }, queued(order))
            }
            FailureKind::BranchMoved | FailureKind::Outage => self.queue(order),
        }
    }

    /// Waits for an outage to pass. That is nobody's failure, so it spends none of the budget.
    fn park(&mut self, index: usize, order: Order, failure: Failure) {
        let task = &mut self.issue.tasks[index];
        let Some(&wait) = OUTAGE_WAIT_SECONDS.get(task.outages as usize) else {
            task.state = TaskState::Failed(failure.clone());
            let order = self.order_after(index, order);
            return self.escalate(Escalation::LongOutage { failure }, queued(order));
        };
        task.outages += 1;
        let order = self.suspend(index, order);
        self.queue(order);
        if let Phase::Queued { outage, .. } = &mut self.issue.phase {
            *outage = Some(Outage { failure, retry_at: self.ctx.now + Duration::from_secs(wait) });
        }
    }

    /// Keeps a task for another attempt, unless its instructions are out of date.
    fn suspend(&mut self, index: usize, order: Order) -> Order {
        let task = &mut self.issue.tasks[index];
        task.state = if task.revision == self.issue.revision {
            TaskState::Suspended
        } else {
            TaskState::Stopped
        };
        self.order_after(index, order)
    }

    /// What to do after an unfinished task: the same again, unless a newer revision came meanwhile.
    fn order_after(&self, index: usize, order: Order) -> Order {
        let first = self.first_order();
        if self.issue.tasks[index].revision == self.issue.revision || first.step == order.step {
            order
        } else {
            first
        }
    }

    /// Books an attempt's spend and frees its slot. Returns the task's index and order, unless it
    /// had been told to stop, in which case whatever it has to say counts for nothing.
    fn end_attempt(
        &mut self,
        attempt: &AttemptId,
        spend: Spend,
        at: Timestamp,
    ) -> Result<Option<(usize, Order)>, Ignored> {
        let index = self.index_of(attempt)?;
        let task = &mut self.issue.tasks[index];
        let wanted = task.is_running();
        task.spend += spend;
        task.worked +=
            task.allowance().map_or(Duration::ZERO, |allowance| at.since(allowance.since));
        task.state = TaskState::Stopped;

        match self.issue.phase.clone() {
            Phase::Working { order } if wanted => return Ok(Some((index, order))),
            // What it spent may have been the last of the issue's dollars.
            Phase::Queued { order, outage: None } => self.queue(order),
            _ => {}
        }
        Ok(None)
    }

    pub(super) fn stop_tasks(&mut self) {
        for index in 0..self.issue.tasks.len() {
            let attempt = self.issue.attempt_of(&self.issue.tasks[index]);
            let task = &mut self.issue.tasks[index];
            match task.state {
                TaskState::Running(allowance) => {
                    task.state = TaskState::Stopping(allowance);
                    self.commands.push(Command::StopTask(attempt));
                }
                TaskState::Suspended => task.state = TaskState::Stopped,
                _ => {}
            }
        }
    }

    pub(super) fn running_task(&mut self, attempt: &AttemptId) -> Result<&mut Task, Ignored> {
        let index = self.index_of(attempt)?;
        Some(&mut self.issue.tasks[index])
            .filter(|task| task.is_running())
            .ok_or(Ignored::StaleAttempt)
    }

    fn index_of(&self, attempt: &AttemptId) -> Result<usize, Ignored> {
        let task = self.issue.live_task(attempt).ok_or(Ignored::StaleAttempt)?;
        Ok(task.number as usize - 1)
    }
}
