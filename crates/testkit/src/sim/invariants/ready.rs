//! No stale result counts: an issue is ready only at a head that was built to its latest
//! instructions, checked, green, and approved by every reviewer.

use std::collections::{BTreeMap, BTreeSet};

use lightsout_core::output::{CheckStatus, Evidence, FindingKind};
use lightsout_core::protocol::{Assignment, Exchange, Outcome};
use lightsout_core::{CommitSha, Event, Flow, Issue, Name, Phase};
use lightsout_orchestrator::ports::Ci;

use super::{Invariant, Seen, Verdict, World, require};

#[derive(Default)]
pub(super) struct Ready {
    heads: BTreeMap<CommitSha, Head>,
    /// By change: each reviewer that approved, and what it had been told.
    approvals: BTreeSet<(String, Name, String)>,
    /// What each implementer had been told, by branch.
    built_to: BTreeMap<String, Vec<Vec<Exchange>>>,
    /// The descriptions that some model has read.
    read: BTreeSet<String>,
}

#[derive(Default)]
struct Head {
    is_checked: bool,
    /// Every verdict that CI has shown, and how many of them a red one has overruled.
    ci: Vec<Ci>,
    overruled: usize,
    /// The same for a clean merge of the base, over which a review carries.
    change: String,
}

impl Head {
    fn is_green(&self, world: &World<'_>) -> bool {
        !world.plan.has_ci
            || self.ci[self.overruled..].iter().any(|ci| matches!(ci, Ci::Finished(_)))
    }
}

impl Invariant for Ready {
    fn see(&mut self, seen: Seen<'_>, world: &World<'_>) -> Verdict {
        match seen {
            Seen::Concluded { assignment, outcome } => self.record(assignment, outcome),
            Seen::Ci { head, ci } => self.head(head).ci.push(ci.clone()),
            Seen::Applied { entry, .. } => {
                if let Event::CiFailed { head, run } = &entry.event {
                    let Head { ci, overruled, .. } = self.head(head);
                    let red = ci.iter().position(|ci| matches!(ci, Ci::Red(red) if red == run));
                    *overruled = red.ok_or("CI was never red like that")?.max(*overruled);
                }
            }
            Seen::Stored(
                issue @ Issue { phase: Phase::Ready { head } | Phase::Merging { head, .. }, .. },
            ) => {
                return self.has_earned_it(issue, head, world);
            }
            _ => {}
        }
        Ok(())
    }

    fn at_rest(&self, World { issues, facts, .. }: &World<'_>) -> Verdict {
        for issue in issues.values() {
            let (key, Phase::Ready { head }) = (&issue.key, &issue.phase) else { continue };
            let ci = facts.ci.as_ref().and_then(|runs| runs.get(head));
            require!(facts.branches[&key.branch()] == *head, "{key} is ready at an old head");
            require!(!matches!(ci, Some(Ci::Red(_))), "{key} is ready, and CI is red");
            require!(facts.pulls[key].conflicts_with.is_none(), "{key} is ready, and conflicts");
            require!(!facts.pulls[key].draft, "{key} is ready, and still a draft");
            require!(self.read.contains(&issue.brief.body), "{key} is ready, with an unread edit");
        }
        Ok(())
    }
}

impl Ready {
    fn head(&mut self, head: &CommitSha) -> &mut Head {
        self.heads.entry(head.clone()).or_default()
    }

    fn checked(&mut self, head: &CommitSha, evidence: &Evidence) {
        let head = self.head(head);
        head.is_checked |= evidence.status() != CheckStatus::Failed;
        head.change.clone_from(&evidence.fingerprint);
    }

    fn record(&mut self, Assignment { brief, role, checkout, .. }: &Assignment, outcome: &Outcome) {
        self.read.insert(brief.body.clone());
        match outcome {
            Outcome::Implemented(build) => {
                self.checked(&build.head, &build.evidence);
                self.built_to
                    .entry(checkout.branch.clone())
                    .or_default()
                    .push(brief.dialogue.clone());
            }
            Outcome::CaughtUp { head, evidence } => self.checked(head, evidence),
            Outcome::Reviewed { head, output }
                if output.findings.iter().all(|it| it.kind == FindingKind::Remark) =>
            {
                let change = self.head(head).change.clone();
                self.approvals.insert((change, role.name.clone(), format!("{:?}", brief.dialogue)));
            }
            _ => {}
        }
    }

    fn has_earned_it(&mut self, issue: &Issue, head: &CommitSha, world: &World<'_>) -> Verdict {
        let (key, told) = (&issue.key, &issue.brief.dialogue);
        let is_built = self.built_to.get(&key.branch()).is_some_and(|builds| builds.contains(told));
        require!(is_built, "{key} is ready, and no implementer has seen its last instructions");
        let is_specified = issue.target.flow == Flow::Quick || !issue.spec_outdated;
        require!(is_specified, "{key} is ready, and spec has not seen its last instructions");

        let head =
            self.heads.get(head).ok_or(format!("{key} is ready at a head that nobody built"))?;
        require!(head.is_checked, "{key} is ready at a head whose checks never passed");
        require!(head.is_green(world), "{key} is ready at a head that is not green");
        for role in &world.plan.reviewers {
            let approves =
                self.approvals.contains(&(head.change.clone(), role.clone(), format!("{told:?}")));
            require!(approves, "{key} is ready, and {role} has not approved it as it stands");
        }
        Ok(())
    }
}
