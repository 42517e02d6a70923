//! What a worker's model comes up with. Each text names its attempt, so that a repeat shows.

use lightsout_core::output::{
    CheckStatus, DisputeKind, Evidence, FindingKind, TriageAction, TriageOutput,
};
use lightsout_core::protocol::{Assignment, Duty, FailureKind, Feedback, Outcome, Stage};
use lightsout_core::{AttemptId, CommitSha};

use crate::sim::plan::RISKY_FILE;
use crate::sim::{Fault, Sim};
use crate::world::{outcomes, sha};

pub(super) fn draw(sim: &Sim, attempt: &AttemptId, assignment: &Assignment) -> Outcome {
    let (dice, checkout) = (&sim.dice, &assignment.checkout);
    if sim.strikes(Fault::TaskFails, attempt) {
        use FailureKind::{Exhausted, Outage, Setup, Work};
        return outcomes::failed(Stage::Agent, dice.pick(&[Work, Work, Outage, Setup, Exhausted]));
    }
    let new_head = sha(sim.number());
    let mut outcome = match &assignment.duty {
        Duty::Spec { .. } if dice.one_in(4) => {
            outcomes::specified(new_head, &[&format!("{attempt} asks")])
        }
        Duty::Spec { .. } => outcomes::specified(new_head, &[]),
        Duty::Implement { feedback, .. } => match feedback[..] {
            [Feedback::NewCommits] => Outcome::CaughtUp {
                head: checkout.head.clone().unwrap(),
                evidence: outcomes::evidence(),
            },
            [Feedback::Conflict] if !dice.one_in(4) => {
                let change = change_in(sim, checkout.head.as_ref().unwrap());
                sim.changes.lock().unwrap().insert(new_head.clone(), change);
                Outcome::CaughtUp { head: new_head, evidence: outcomes::evidence() }
            }
            _ if dice.one_in(10) => outcomes::implemented(
                new_head,
                &[dice.pick(&[DisputeKind::Test, DisputeKind::Finding])],
            ),
            _ => outcomes::implemented(new_head, &[]),
        },
        Duty::Review { .. } => {
            use FindingKind::{Decision, Fix, Remark};
            let found = dice.pick(&[Remark, Remark, Remark, Remark, Remark, Remark, Fix, Decision]);
            outcomes::reviewed(checkout.head.clone().unwrap(), &[found])
        }
        Duty::Triage { .. } => {
            use TriageAction::{Amend, Answer, Ignore, Restart};
            let action = dice.pick(&[Ignore, Ignore, Answer, Answer, Amend, Amend, Amend, Restart]);
            Outcome::Triaged(TriageOutput { action, reason: format!("{attempt} says {action}") })
        }
    };
    match &mut outcome {
        Outcome::Implemented(build) => describe(sim, &build.head, &mut build.evidence),
        Outcome::CaughtUp { head, evidence } => describe(sim, head, evidence),
        _ => {}
    }
    match &mut outcome {
        Outcome::Reviewed { output, .. } => output.summary = format!("{attempt} reviewed"),
        Outcome::Implemented(build) => {
            build
                .output
                .disputes
                .iter_mut()
                .for_each(|it| it.reason = format!("{attempt} objects"));
            if sim.strikes(Fault::FlawedResult, attempt) {
                build.evidence.checks[0].status = CheckStatus::Failed;
            }
        }
        _ => {}
    }
    outcome
}

fn change_in(sim: &Sim, head: &CommitSha) -> CommitSha {
    sim.changes.lock().unwrap().get(head).unwrap_or(head).clone()
}

/// The same change always reads the same, and now and then has something against it.
fn describe(sim: &Sim, head: &CommitSha, evidence: &mut Evidence) {
    let change = change_in(sim, head);
    evidence.fingerprint = change.to_string();
    match change.short().parse::<u64>().unwrap() % 16 {
        0 => evidence.changes[0].path = RISKY_FILE.to_owned(),
        1 => evidence.is_whole = false,
        2 => evidence.checks[1].status = CheckStatus::Inconclusive,
        _ => {}
    }
}
