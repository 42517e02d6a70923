//! After the merge: the rollout, and incidents.

use super::{Handled, Next};
use crate::autonomy::EntryKind;
use crate::landing::{Rollout, Stride};
use crate::{Command, Ignored, Notice, Phase};

impl Next<'_> {
    /// `from` is how the rollout stood when the deployer was asked.
    pub(super) fn on_rollout_moved(&mut self, from: &Rollout, stride: Stride) -> Handled {
        if self.issue.rollout() != Some(from) {
            return Err(Ignored::NoChange);
        }
        let next = match (from.clone(), stride) {
            (Rollout::Running { step, .. }, Stride::Next(doing)) => {
                self.commands.push(Command::Deploy);
                Rollout::Running { step: step + 1, since: self.ctx.now, doing }
            }
            (Rollout::Running { .. }, Stride::Done) => Rollout::Succeeded,
            // Nothing has been deployed before step 1, so there is nothing to roll back.
            (Rollout::Running { .. }, Stride::Unknown(why))
            | (Rollout::Running { step: 0, .. }, Stride::Failed(why)) => {
                self.commands.push(Command::Announce(Notice::NotDeployed(why.clone())));
                Rollout::Unknown { why }
            }
            (Rollout::Running { .. }, Stride::Failed(evidence)) => {
                self.note_incident("its rollout failed");
                self.commands.push(Command::Deploy);
                Rollout::RollingBack { evidence }
            }
            (Rollout::RollingBack { evidence }, stride) => {
                let failure = if let Stride::Failed(why) | Stride::Unknown(why) = stride {
                    Some(why)
                } else {
                    None
                };
                self.issue.phase = Phase::RolledBack;
                self.commands.push(Command::Announce(Notice::RolledBack {
                    evidence: evidence.clone(),
                    failure: failure.clone(),
                }));
                Rollout::RolledBack { evidence, failure }
            }
            _ => return Err(Ignored::NoChange),
        };
        self.set_rollout(next);
        Ok(())
    }

    fn set_rollout(&mut self, rollout: Rollout) {
        if let Some(landing) = &mut self.issue.landing {
            landing.rollout = Some(rollout);
        }
        self.commands.push(Command::ShowStatus);
    }

    pub(super) fn on_incident(&mut self, cause: String) -> Handled {
        match &self.issue.landing {
            None => return Err(Ignored::NotMerged),
            Some(landing) if landing.incident.is_some() => return Err(Ignored::NoChange),
            Some(_) => self.note_incident(&cause),
        }
        // Nobody who reports an incident wants more traffic sent to it.
        if let Some(running @ Rollout::Running { .. }) = self.issue.rollout().cloned() {
            return self.on_rollout_moved(&running, Stride::Failed(cause));
        }
        Ok(())
    }

    fn note_incident(&mut self, cause: &str) {
        let class = self.issue.class();
        if let Some(landing) =
            self.issue.landing.as_mut().filter(|landing| landing.incident.is_none())
        {
            landing.incident = Some(cause.to_owned());
            let head = landing.head.clone();
            self.record(EntryKind::Incident, class, head, cause);
        }
    }
}
