//! `decide`: all of the factory's flow logic, as one pure function.
//!
//! This file dispatches each event to the file for its topic, and holds the moves that they share.

mod attempts;
mod build;
mod ci;
mod instructions;
mod pull_request;
mod review;
mod spec;

use std::mem;

use crate::role::Step;
use crate::{
    Command, Escalation, Event, Flow, Ignored, Issue, Limits, Notice, Order, Phase, Timestamp,
};

/// What a decision may know besides the issue and the event.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    pub now: Timestamp,
    pub limits: &'a Limits,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub issue: Issue,
    pub commands: Vec<Command>,
}

/// The issue's next state and what to do about it, or the reason why nothing changes.
pub fn decide(issue: &Issue, event: Event, ctx: Context<'_>) -> Result<Decision, Ignored> {
    if (issue.phase == Phase::New) != matches!(event, Event::HandedOver { .. }) {
        return Err(if issue.phase == Phase::New {
            Ignored::NotHandedOver
        } else {
            Ignored::NoChange
        });
    }

    let mut next = Next { issue: issue.clone(), commands: Vec::new(), ctx };
    match event {
        Event::HandedOver { title, body, open_blockers } => {
            next.on_handed_over(title, body, open_blockers)
        }
        Event::Edited { title, body } => next.on_edited(title, body),
        Event::BlockersChanged { open } => next.on_blockers_changed(open),
        Event::Instructed(instruction) => next.on_instructed(instruction),
        Event::Admitted { budget } => next.on_admitted(budget),
        Event::Launching { attempt, role_hash, model, reviewers } => {
            next.on_launching(&attempt, role_hash, model, reviewers)
        }
        Event::PushRequested { attempt, push } => next.on_push_requested(&attempt, push),
        Event::Reported { attempt, report } => next.on_reported(&attempt, *report),
        Event::WorkerGone { attempt, spend, last_seen, cause } => {
            next.on_worker_gone(&attempt, spend, last_seen, cause)
        }
        Event::PullRequestOpened(pull_request) => next.on_pull_request_opened(pull_request),
        Event::BranchSeen { expected, head } => next.on_branch_seen(expected.as_ref(), head),
        Event::CiFinished { head, result } => next.on_ci_finished(&head, result),
        Event::CiFailed { head, run } => next.on_ci_failed(head, run),
        Event::Merged => next.on_pull_request_ended(Phase::Merged),
        Event::Closed => next.on_pull_request_ended(Phase::Closed),
        Event::DeadlinePassed => next.on_deadline_passed(),
        Event::CommandFailed { command, cause } => next.on_command_failed(&command, cause),
    }?;

    if next.issue.phase != issue.phase || next.issue.pull_request != issue.pull_request {
        next.commands.push(Command::ShowStatus);
    }
    Ok(Decision { issue: next.issue, commands: next.commands })
}

/// A decision in the making. If a handler returns `Err`, all of it is thrown away.
struct Next<'a> {
    issue: Issue,
    commands: Vec<Command>,
    ctx: Context<'a>,
}

type Handled = Result<(), Ignored>;

impl Next<'_> {
    /// The task that reads the instructions first.
    fn first_order(&self) -> Order {
        Order::new(match self.issue.target.flow {
            Flow::Full => Step::Spec,
            Flow::Quick => Step::Implement,
        })
    }

    fn queue(&mut self, order: Order) {
        let cap = self.ctx.limits.usd_per_issue;
        if self.issue.brief.is_too_long() {
            self.escalate(Escalation::TooLong, queued(order));
        } else if self.issue.spend().cost >= cap {
            self.escalate(Escalation::IssueCapReached { cap }, queued(order));
        } else if self.issue.open_blockers.is_empty() {
            self.issue.phase = queued(order);
        } else {
            self.issue.phase = Phase::Blocked { order };
        }
    }

    /// Spends one failure on another try, or hands the issue to a person when none is left.
    fn rework(&mut self, order: Order, failure: String) {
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

    fn escalate(&mut self, reason: Escalation, resume: Phase) {
        self.commands.push(Command::Announce(Notice::Escalated(reason.clone())));
        self.issue.phase = Phase::Escalated { reason, resume: Box::new(resume) };
    }

    /// Stops whatever is under way, and returns the phase from which it could go on.
    fn halt(&mut self) -> Phase {
        self.stop_tasks();
        match mem::replace(&mut self.issue.phase, Phase::New) {
            Phase::Working { order } => queued(order),
            Phase::Escalated { resume, .. } | Phase::Cancelled { resume } => *resume,
            phase => phase,
        }
    }

    fn resume(&mut self, phase: Phase) {
        match phase {
            Phase::Blocked { order } | Phase::Queued { order, .. } | Phase::Working { order } => {
                self.queue(order)
            }
            // The branch may have moved in the meantime, so neither result can be taken on trust.
            Phase::AwaitingCi { .. } | Phase::Ready { .. } => self.await_ci(),
            Phase::AwaitingReady => self.build_when_cleared(Order::new(Step::Implement)),
            phase => self.issue.phase = phase,
        }
    }

    fn on_deadline_passed(&mut self) -> Handled {
        if self.issue.deadline().is_none_or(|deadline| self.ctx.now < deadline) {
            return Err(Ignored::NotDue);
        }
        match self.halt() {
            Phase::AwaitingCi { head, deadline } => {
                let reason = Escalation::CiSilent { head: head.clone() };
                self.escalate(reason, Phase::AwaitingCi { head, deadline });
            }
            Phase::Queued { order, .. } => {
                let failure = format!("{} was still running after its deadline", order.role);
                self.rework(order, failure);
            }
            _ => return Err(Ignored::NotDue),
        }
        Ok(())
    }

    fn on_command_failed(&mut self, command: &Command, cause: String) -> Handled {
        let flow_depends_on_it = match command {
            Command::StartTask(attempt) => self.running_task(attempt).is_ok(),
            Command::PublishPullRequest | Command::CheckPullRequest | Command::RerunCi { .. } => {
                matches!(self.issue.phase, Phase::AwaitingCi { .. })
            }
            Command::StopTask(_) | Command::ShowStatus | Command::Announce(_) => false,
        };
        if !flow_depends_on_it {
            return Err(Ignored::NoChange);
        }
        let resume = self.halt();
        self.escalate(Escalation::BrokenSetup { cause }, resume);
        Ok(())
    }
}

fn queued(order: Order) -> Phase {
    Phase::Queued { order, outage: None }
}
