//! No task runs twice, no branch has two writers, and the slots hold.

use std::collections::{BTreeMap, BTreeSet};

use lightsout_core::role::Step;
use lightsout_core::{AttemptId, Event};

use super::{Invariant, Seen, Verdict, World, ended_by, require};

#[derive(Default)]
pub(super) struct Workers {
    launched: BTreeSet<AttemptId>,
    claimants: BTreeMap<AttemptId, String>,
    /// Have their assignment, and are neither gone nor done. With each one's step and repository.
    at_work: BTreeMap<AttemptId, (Step, String)>,
    gone: BTreeSet<AttemptId>,
    ended: BTreeSet<AttemptId>,
}

impl Invariant for Workers {
    fn see(&mut self, seen: Seen<'_>, world: &World<'_>) -> Verdict {
        match seen {
            Seen::Launched(attempt) => {
                require!(self.launched.insert(attempt.clone()), "{attempt} was launched twice");
                self.gone.remove(attempt);
            }
            Seen::Claimed { attempt, nonce, assignment } => {
                let first = self.claimants.entry(attempt.clone()).or_insert(nonce.to_owned());
                require!(first == nonce, "two workers were given {attempt}");
                if !self.gone.contains(attempt) && !self.ended.contains(attempt) {
                    let work = (assignment.role.step, assignment.checkout.remote.url.clone());
                    self.at_work.insert(attempt.clone(), work);
                    return self.have_room(attempt, world);
                }
            }
            Seen::Gone(attempt) => {
                self.at_work.remove(attempt);
                self.gone.insert(attempt.clone());
            }
            Seen::Applied { issue, entry } => {
                if let Event::Admitted { .. } = entry.event {
                    require!(!world.floor.paused, "{} was admitted during a pause", issue.key);
                }
                if let Some(attempt) = ended_by(&entry.event) {
                    require!(self.ended.insert(attempt.clone()), "{attempt} ended twice");
                }
                if let Event::Reported { attempt, .. } = &entry.event {
                    self.at_work.remove(attempt);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Workers {
    fn have_room(&self, newcomer: &AttemptId, world: &World<'_>) -> Verdict {
        let ((step, repo), limits) = (&self.at_work[newcomer], &world.plan.limits);
        let is_triage = *step == Step::Triage;
        let peers =
            self.at_work.iter().filter(|(_, (step, _))| (*step == Step::Triage) == is_triage);
        let on_the_issue = peers.clone().filter(|(it, _)| it.task.issue == newcomer.task.issue);
        let in_the_repo = peers.clone().filter(|(_, (_, other))| other == repo && !is_triage);
        require!(on_the_issue.count() == 1, "{newcomer} is not its issue's only worker");
        require!(in_the_repo.count() <= limits.tasks_per_repo, "{newcomer} overfills {repo}");
        require!(peers.count() <= limits.tasks, "{newcomer} overfills the factory");
        Ok(())
    }
}
