//! Where an issue stands: the one status comment, and the tracker's own column and plan.

use std::cmp::Ordering;

use lightsout_core::role::Step;
use lightsout_core::{CiResult, Flow, Issue, Phase};

use super::pull_request::cost;
use super::{bullets, gate, paragraphs, pull_request_link, safe};

/// The coarse states that a tracker's board has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Refinement,
    Building,
    /// The factory is done, and a person is to look.
    InReview,
    Done,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Pending,
    Current,
    Done,
}

const STEPS: [&str; 5] =
    ["Spec and acceptance tests", "Implementation", "CI", "Independent review", "Merge"];

/// The position in [`STEPS`].
fn position(phase: &Phase) -> usize {
    match phase {
        Phase::New | Phase::AwaitingRepository | Phase::AwaitingAnswer { .. } => 0,
        Phase::Blocked { order } | Phase::Queued { order, .. } | Phase::Working { order } => {
            match order.step {
                Step::Spec | Step::Triage => 0,
                Step::Implement => 1,
                Step::Review => 3,
            }
        }
        Phase::AwaitingReady => 1,
        Phase::AwaitingCi { .. } => 2,
        Phase::Ready { .. } | Phase::Merging { .. } => 4,
        Phase::Merged | Phase::RolledBack => 5,
        Phase::Escalated { resume, .. }
        | Phase::Cancelled { resume }
        | Phase::Closed { resume } => position(resume),
    }
}

/// `None` where the issue should stay wherever people have put it.
pub fn column(issue: &Issue) -> Option<Column> {
    Some(match (&issue.phase, position(&issue.phase)) {
        (
            Phase::Escalated { .. }
            | Phase::Cancelled { .. }
            | Phase::Closed { .. }
            | Phase::Blocked { .. },
            _,
        ) => return None,
        (Phase::AwaitingReady | Phase::RolledBack, _) | (_, 0) => Column::Refinement,
        (Phase::Ready { .. } | Phase::Merging { .. }, _) => Column::InReview,
        (Phase::Merged, _) => Column::Done,
        _ => Column::Building,
    })
}

pub fn plan(issue: &Issue) -> Vec<(&'static str, Progress)> {
    let current = position(&issue.phase);
    let progress = |index: usize| match index.cmp(&current) {
        Ordering::Less => Progress::Done,
        Ordering::Equal => Progress::Current,
        Ordering::Greater => Progress::Pending,
    };
    // A step that never ran must not show as done.
    let is_merged = issue.landing.is_some();
    let applies = |index: usize| match index {
        0 => issue.target.flow == Flow::Full,
        1 if is_merged => issue.build.is_some(),
        2 if is_merged => issue.ci.as_ref().is_some_and(|ci| *ci != CiResult::Absent),
        3 if is_merged => issue.reviews.values().any(|review| review.current),

        2 => issue.ci != Some(CiResult::Absent),
        _ => true,
    };
    (0..STEPS.len())
        .filter(|index| applies(*index))
        .map(|index| (STEPS[index], progress(index)))
        .collect()
}

/// One sentence.
pub fn headline(issue: &Issue) -> String {
    let text = match &issue.phase {
        Phase::New | Phase::Queued { outage: None, .. } => "Queued for a worker.",
        Phase::Queued { outage: Some(_), .. } => "Waiting for an outage to pass.",
        Phase::AwaitingRepository => "Waiting to hear which repository this is for.",
        Phase::Blocked { .. } => {
            let blockers: Vec<_> =
                issue.open_blockers.iter().map(|name| safe::code(name, 100)).collect();
            return format!("Blocked by {}.", blockers.join(", "));
        }
        Phase::Working { order } => match order.step {
            Step::Spec => "Writing the spec and acceptance tests.",
            Step::Implement if issue.build.is_some() => "Reworking the change.",
            Step::Implement => "Building the change.",
            Step::Review | Step::Triage => "Reviewing the change.",
        },
        Phase::AwaitingAnswer { .. } => "Waiting for answers.",
        Phase::AwaitingReady => "Specified, and waiting for a go-ahead.",
        Phase::AwaitingCi { .. } => "Waiting for CI.",
        Phase::Ready { .. } if issue.offer.is_none() => "Reviewed.",
        Phase::Ready { .. } => "Reviewed, and ready for you.",
        Phase::Merging { .. } => "Merging.",
        Phase::Escalated { .. } => "Stopped until a person has looked.",
        Phase::Cancelled { .. } if issue.hand_over.is_none() => {
            "Stopped. Hand it over again to go on."
        }
        Phase::Cancelled { .. } => "Stopped. `/factory retry` goes on from here.",
        Phase::Merged | Phase::RolledBack => return gate::merged(issue),
        Phase::Closed { .. } => {
            "The pull request was closed. Reopen it to go on, or comment `/factory restart`."
        }
    };
    text.to_owned()
}

pub fn status(issue: &Issue) -> String {
    // Not a task list: ticking a box would look like an instruction, and be none.
    let steps = plan(issue).into_iter().map(|(step, progress)| match progress {
        Progress::Done => format!("{step} ✓"),
        Progress::Current => format!("**{step}**"),
        Progress::Pending => step.to_owned(),
    });
    let mut facts = vec![format!("Cost so far: {}", cost(issue))];
    facts.extend(
        issue.head.as_ref().map(|_| format!("The work is in {}", pull_request_link(issue))),
    );
    facts.extend((issue.failures > 0).then(|| format!("Tries that failed: {}", issue.failures)));
    paragraphs([
        format!("**Lightsout:** {}", headline(issue)),
        steps.collect::<Vec<_>>().join(" → "),
        bullets(facts.into_iter().rev()),
    ])
}
