//! Triage's one message: the issue and the work in short, then what people have just said.

use std::time::Duration;

use lightsout_core::output::{Finding, ImplementOutput, SpecOutput};
use lightsout_core::protocol::{Brief, Exchange};
use lightsout_core::{IssueKey, Place, Remark};
use similar::TextDiff;

use super::briefing::lines;
use super::feedback::{comment, describe};
use crate::text::{clip, fence};

/// How much of each piece of background is shown. Remarks are shown whole: the orchestrator bounds
/// them, and a request could be anywhere in one.
const MAX_BACKGROUND_BYTES: usize = 8 * 1024;
/// After this the diff of an edit is coarser, but still right.
const DIFF_PATIENCE: Duration = Duration::from_secs(1);

/// Where the work stands, and what has been said since.
pub(crate) struct Standing<'a> {
    pub(crate) remarks: &'a [Remark],
    pub(crate) phase: &'a str,
    pub(crate) spec: Option<&'a SpecOutput>,
    pub(crate) build: Option<&'a ImplementOutput>,
    pub(crate) findings: &'a [Finding],
}

pub(crate) fn triage(issue: &IssueKey, brief: &Brief, standing: &Standing<'_>) -> String {
    let Standing { remarks, phase, spec, build, findings } = *standing;
    let text = format!("{}\n\n{}", brief.title, brief.body);
    let bullets = |items: &[String]| lines(items, |item| format!("- {item}"));
    let of_spec = |part: &dyn Fn(&SpecOutput) -> String| spec.map(part).unwrap_or_default();
    let of_build = |part: &dyn Fn(&ImplementOutput) -> String| build.map(part).unwrap_or_default();

    let mut parts = vec![format!("## Issue {issue}")];
    parts.extend(background("As it reads now:", &text));
    parts.extend(background("What people added earlier:", &lines(&brief.dialogue, exchange)));
    parts.push(format!("## Where the work stands\n\n{}", progress(phase)));
    parts.extend(background("The team's spec:", &of_spec(&|it| it.spec.clone())));
    parts.extend(background("The team has asked:", &of_spec(&|it| bullets(&it.questions))));
    parts.extend(background("What has been built:", &of_build(&|it| it.summary.clone())));
    parts.extend(background("Its known limitations:", &of_build(&|it| bullets(&it.limitations))));
    parts.extend(background("The team's own review found:", &lines(findings, describe)));

    parts.push("## What is new\n\nJudge only this. The oldest comes first.".to_owned());
    for (index, remark) in remarks.iter().enumerate() {
        parts.push(if remark.place == Place::Edit {
            let next_edit = remarks[index + 1..].iter().find(|later| later.place == Place::Edit);
            edit(&remark.text, next_edit.map_or(&text, |next| &next.text))
        } else {
            fence(&comment(remark))
        });
    }
    parts.join("\n\n")
}

fn background(label: &str, text: &str) -> Option<String> {
    (!text.is_empty()).then(|| format!("{label}\n\n{}", fence(&clip(text, MAX_BACKGROUND_BYTES))))
}

fn exchange(Exchange { questions, answer }: &Exchange) -> String {
    match &questions[..] {
        [] => format!("- {answer}"),
        questions => format!("- Asked: {}\n  Answered: {answer}", questions.join(" ")),
    }
}

fn progress(phase: &str) -> String {
    let words = match phase {
        "queued" => "The next step is waiting for its turn.",
        "blocked" => "The work is waiting for another issue.",
        "specifying" => "The spec is being written.",
        "awaiting_answer" => "The team is waiting for answers to its questions.",
        "awaiting_ready" => "The spec is written, and waits for a person's `/factory ready`.",
        "implementing" => "The code is being written.",
        "awaiting_ci" => "The code is pushed, and CI is running.",
        "reviewing" => "The team is reviewing its code.",
        "ready" => "The pull request is finished, and waits for a person to merge it.",
        "escalated" => "The team is stuck, and has handed the issue to a person.",
        "cancelled" => "A person has stopped the work.",
        "closed" => "The pull request was closed without being merged.",
        other => return format!("Its phase is `{other}`."),
    };
    words.to_owned()
}

fn edit(before: &str, after: &str) -> String {
    let [before, after] = [before, after].map(|text| text.lines().collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_PATIENCE).diff_slices(&before, &after);
    match diff.unified_diff().missing_newline_hint(false).to_string() {
        diff if diff.is_empty() => "The issue was edited, but reads the same.".to_owned(),
        diff => format!(
            "The issue's title or description was edited. Lines that begin with `-` were removed, \
             and those with `+` were added:\n\n{}",
            fence(&diff)
        ),
    }
}
