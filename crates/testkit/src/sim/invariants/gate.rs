//! Nothing merges that was not green, reviewed and allowed at that exact head.
//!
//! That the review holds for the head is [`Ready`](super::ready)'s to say, since only a ready head
//! is ever ruled on.

use std::collections::BTreeMap;
use std::time::Duration;

use lightsout_core::gate::Verdict::Merge;
use lightsout_core::output::{CheckStatus, Evidence, Risk};
use lightsout_core::protocol::Outcome;
use lightsout_core::{CommitSha, Event, Flow, Issue, IssueKey, Phase, Timestamp};

use super::{Invariant, Seen, Verdict, World, require};
use crate::sim::plan::{AGREEMENTS_NEEDED, RISKY_FILE};
use crate::world::{green, repo};

/// A forge cannot be read and merged at one instant. This is the longest that the two may lie apart.
const LAST_LOOK: Duration = Duration::from_secs(90);

#[derive(Default)]
pub(super) struct Gate {
    evidence: BTreeMap<CommitSha, Evidence>,
    /// By repository and class: at most this many agreements stand.
    agreements: BTreeMap<(String, Risk), u32>,
    /// When each head last had everything in its favour.
    last_deserved: BTreeMap<CommitSha, Timestamp>,
    /// The heads that had it at the last look, and so until this one.
    deserving: Vec<CommitSha>,
    rolling_out: BTreeMap<String, IssueKey>,
}

impl Invariant for Gate {
    fn see(&mut self, seen: Seen<'_>, world: &World<'_>) -> Verdict {
        self.last_deserved.extend(self.deserving.drain(..).map(|head| (head, world.now)));
        match seen {
            Seen::Concluded { outcome: Outcome::Implemented(build), .. } => {
                self.evidence.insert(build.head.clone(), build.evidence.clone());
            }
            Seen::Concluded { outcome: Outcome::CaughtUp { head, evidence }, .. } => {
                self.evidence.insert(head.clone(), evidence.clone());
            }
            Seen::Applied { issue, entry } => {
                if let Some(ruling) = entry.ruling.as_ref().filter(|it| it.verdict == Merge) {
                    require!(!world.floor.paused, "{} may merge during a pause", issue.key);
                    self.is_fit(issue, &ruling.head, world)?;
                }
                self.count(issue, &entry.event, world);
            }
            Seen::Stored(issue) => self.rolls_out_alone(issue)?,
            Seen::GateMerges { issue, head } => {
                self.is_fit(&world.issues[issue], head, world)?;
                let deserved = self
                    .last_deserved
                    .get(head)
                    .is_some_and(|at| world.now.since(*at) <= LAST_LOOK);
                require!(
                    deserved,
                    "{issue} merges at {}, which was not green and allowed",
                    head.short()
                );
            }
            _ => {}
        }
        let deserving =
            world.issues.values().filter_map(|issue| self.deserves_it_now(issue, world));
        self.deserving = deserving.collect();
        Ok(())
    }
}

impl Gate {
    fn class(&self, issue: &Issue, head: &CommitSha) -> Risk {
        let is_plain =
            |it: &Evidence| it.is_whole && it.changes.iter().all(|it| it.path != RISKY_FILE);
        match issue.target.flow {
            _ if !self.evidence.get(head).is_some_and(is_plain) => Risk::HIGHEST,
            Flow::Full => Risk::ALL[1],
            Flow::Quick => Risk::ALL[2],
        }
    }

    /// What is settled once the head is built.
    fn is_fit(&self, issue: &Issue, head: &CommitSha, world: &World<'_>) -> Verdict {
        let (key, class) = (&issue.key, self.class(issue, head));
        let is_allowed = issue.target.repo != repo("OPS") && world.plan.autonomy.contains(&class);
        require!(
            is_allowed && issue.reverts.is_none(),
            "{key} may merge, and class {class} is not allowed"
        );
        let passed = self.evidence[head].checks.iter().all(|it| it.status == CheckStatus::Passed);
        require!(passed, "{key} may merge, and a check is inconclusive");
        Ok(())
    }

    /// What can change from one moment to the next.
    fn deserves_it_now(&self, issue: &Issue, world: &World<'_>) -> Option<CommitSha> {
        let Phase::Merging { head, .. } = &issue.phase else { return None };
        let agreements = self.agreements.get(&(issue.target.repo.clone(), self.class(issue, head)));
        let has_earned_it = *agreements.unwrap_or(&world.plan.agreements) >= AGREEMENTS_NEEDED;
        let is_green = world.facts.ci.as_ref().is_none_or(|runs| runs.get(head) == Some(&green()));
        let is_opposed = !world.facts.pulls[&issue.key].facts.changes_requested_by.is_empty();
        (has_earned_it && is_green && !is_opposed && !world.floor.paused).then(|| head.clone())
    }

    fn count(&mut self, issue: &Issue, event: &Event, world: &World<'_>) {
        let Some(landing) = &issue.landing else { return };
        let of_its_class = (issue.target.repo.clone(), self.class(issue, &landing.head));
        let agreements = self.agreements.entry(of_its_class).or_insert(world.plan.agreements);
        match event {
            Event::Merged { .. } if !landing.by_gate => *agreements += 1,
            Event::Incident(_)
                if issue.head.as_ref() == Some(&landing.head) && issue.class() != Risk::HIGHEST =>
            {
                *agreements = 0
            }
            _ => {}
        }
    }

    fn rolls_out_alone(&mut self, issue: &Issue) -> Verdict {
        use lightsout_core::landing::Rollout::{RollingBack, Running};
        self.rolling_out.retain(|_, key| *key != issue.key);
        if let Some(Running { step: 1.., .. } | RollingBack { .. }) = issue.rollout() {
            let other = self.rolling_out.insert(issue.target.repo.clone(), issue.key.clone());
            require!(other.is_none(), "{} rolls out beside {other:?}", issue.key);
        }
        Ok(())
    }
}
