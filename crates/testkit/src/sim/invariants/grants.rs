//! No push is granted after a stop, to an attempt that is over, or to a role that only reads.

use std::collections::BTreeSet;

use lightsout_core::role::Step;
use lightsout_core::{AttemptId, Event};

use super::{Invariant, Seen, Verdict, World, ended_by, require};

#[derive(Default)]
pub(super) struct Grants {
    launched: BTreeSet<AttemptId>,
    writers: BTreeSet<AttemptId>,
    fenced: BTreeSet<AttemptId>,
    /// Asked when the pull request was merged or closed already, whether or not a webhook said so.
    too_late: BTreeSet<AttemptId>,
    decided: BTreeSet<AttemptId>,
}

impl Invariant for Grants {
    fn see(&mut self, seen: Seen<'_>, world: &World<'_>) -> Verdict {
        match seen {
            Seen::Launched(attempt) => drop(self.launched.insert(attempt.clone())),
            Seen::Claimed { attempt, assignment, .. } => {
                if matches!(assignment.role.step, Step::Spec | Step::Implement) {
                    self.writers.insert(attempt.clone());
                }
            }
            Seen::GrantAsked(attempt) => {
                let key = &attempt.task.issue;
                let pulls = world.issues[key].pull_request.iter().zip(world.facts.pulls.get(key));
                for _ in pulls.filter(|(known, pull)| known.id == pull.id && pull.ended.is_some()) {
                    self.too_late.insert(attempt.clone());
                }
            }
            Seen::Reopened(issue) => self.too_late.retain(|it| it.task.issue != *issue),
            Seen::Applied { issue, entry } => {
                if let Event::PushRequested { attempt, .. } = &entry.event {
                    require!(self.writers.contains(attempt), "{attempt} may only read");
                    require!(!self.fenced.contains(attempt), "{attempt} may push after a stop");
                    require!(!self.too_late.contains(attempt), "{attempt} may push after the end");
                    self.decided.insert(attempt.clone());
                }
                self.fenced.extend(ended_by(&entry.event).cloned());
                if ["cancelled", "closed", "merged", "rolled_back"].contains(&&*entry.phase) {
                    let own = self.launched.iter().filter(|it| it.task.issue == issue.key);
                    self.fenced.extend(own.cloned());
                }
            }
            Seen::Granted(attempt) => {
                require!(self.decided.contains(attempt), "{attempt}'s grant was never recorded");
            }
            _ => {}
        }
        Ok(())
    }
}
