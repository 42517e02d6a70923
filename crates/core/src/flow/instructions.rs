//! What people do: hand an issue over, change it, answer, stop it, start it again.

use std::collections::BTreeSet;

use super::{Handled, Next};
use crate::protocol::Exchange;
use crate::role::Step;
use crate::{Flow, Ignored, Instruction, Order, Phase};

impl Next<'_> {
    pub(super) fn on_handed_over(
        &mut self,
        title: String,
        body: String,
        open_blockers: BTreeSet<String>,
    ) -> Handled {
        self.issue.handed_over_at = self.ctx.now;
        (self.issue.brief.title, self.issue.brief.body) = (title, body);
        self.issue.open_blockers = open_blockers;
        self.queue(self.first_order());
        Ok(())
    }

    pub(super) fn on_edited(&mut self, title: String, body: String) -> Handled {
        let brief = &mut self.issue.brief;
        if brief.title == title && brief.body == body {
            return Err(Ignored::NoChange);
        }
        (brief.title, brief.body) = (title, body);
        self.revise()
    }

    pub(super) fn on_blockers_changed(&mut self, open: BTreeSet<String>) -> Handled {
        if self.issue.open_blockers == open {
            return Err(Ignored::NoChange);
        }
        self.issue.open_blockers = open;
        // A running task finishes; the blocker holds back the one after it.
        if let Phase::Blocked { order } | Phase::Queued { order, .. } = &self.issue.phase {
            self.queue(order.clone());
        }
        Ok(())
    }

    pub(super) fn on_instructed(&mut self, instruction: Instruction) -> Handled {
        if self.issue.phase == Phase::Merged {
            return Err(Ignored::Merged);
        }
        match instruction {
            Instruction::Answer(answer) => self.on_answer(answer),
            Instruction::Ready => self.on_ready(),
            Instruction::Stop => self.on_stop(),
            Instruction::Retry => self.on_retry(),
            Instruction::Restart => self.on_restart(),
        }
    }

    fn on_answer(&mut self, answer: String) -> Handled {
        if self.issue.phase.is_over() {
            return Err(Ignored::Stopped);
        }
        if answer.trim().is_empty() {
            return Err(Ignored::EmptyAnswer);
        }
        let questions = self.issue.questions();
        let settles_escalation =
            !questions.is_empty() && matches!(self.issue.phase, Phase::Escalated { .. });
        self.issue.brief.dialogue.push(Exchange { questions, answer });
        if self.issue.brief.is_too_long() {
            return Err(Ignored::TooLong);
        }
        // A ruling on a finding or a dispute goes straight to the role that is waiting for it.
        if settles_escalation { self.on_retry() } else { self.revise() }
    }

    /// The instructions changed, so the work goes back to the first role that reads them.
    fn revise(&mut self) -> Handled {
        self.issue.revision += 1;
        self.issue.failures = 0;
        self.issue.tests_disputed = false;
        let mut order = self.first_order();
        if let Some(waiting) = self.issue.phase.order().filter(|waiting| waiting.step == order.step)
        {
            order = waiting.clone();
        }
        match &mut self.issue.phase {
            Phase::Merged | Phase::Closed => return Err(Ignored::Stopped),
            Phase::Cancelled { resume } => **resume = super::queued(order),
            // A writer keeps its revision and its work; the new one is queued when it reports.
            Phase::Working { order } if order.step != Step::Review => {}
            _ => {
                self.halt();
                self.queue(order);
            }
        }
        Ok(())
    }

    fn on_ready(&mut self) -> Handled {
        if self.issue.phase.is_over() {
            return Err(Ignored::Stopped);
        }
        if self.issue.cleared_to_build || self.issue.target.flow == Flow::Quick {
            return Err(Ignored::NoChange);
        }
        // Said early, it is remembered. Open questions still need their answers.
        self.issue.cleared_to_build = true;
        if self.issue.phase == Phase::AwaitingReady {
            self.queue(Order::new(Step::Implement));
        }
        Ok(())
    }

    fn on_stop(&mut self) -> Handled {
        if self.issue.phase.is_over() {
            return Err(Ignored::NoChange);
        }
        let resume = Box::new(self.halt());
        self.issue.phase = Phase::Cancelled { resume };
        Ok(())
    }

    fn on_retry(&mut self) -> Handled {
        match &self.issue.phase {
            Phase::Escalated { .. } | Phase::Cancelled { .. } => {
                self.issue.failures = 0;
                let phase = self.halt();
                self.resume(phase);
            }
            Phase::Queued { order, outage: Some(_) } => self.queue(order.clone()),
            Phase::Closed => return self.on_restart(),
            _ => return Err(Ignored::NothingToRetry),
        }
        Ok(())
    }

    fn on_restart(&mut self) -> Handled {
        if self.halt() == Phase::Closed {
            self.issue.pull_request = None;
        }
        let issue = &mut self.issue;
        issue.revision += 1;
        issue.failures = 0;
        issue.afresh = true;
        issue.cleared_to_build = false;
        issue.tests_disputed = false;
        (issue.spec, issue.build, issue.ci) = (None, None, None);
        issue.reviews.clear();
        self.queue(self.first_order());
        Ok(())
    }
}
