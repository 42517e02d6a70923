//! The pull request's title and description.

use lightsout_core::output::{ACCEPTANCE, Check, CheckStatus};
use lightsout_core::{CiResult, Issue, Phase};

use super::{MAX_ITEM_CHARS, MAX_REPLY_CHARS, bullets, finding_line, gate, paragraphs, safe};

const MAX_TITLE_CHARS: usize = 200;
const MAX_SPEC_CHARS: usize = 25_000;
const MAX_OUTPUT_CHARS: usize = 1500;

pub fn pull_request_title(issue: &Issue) -> String {
    safe::plain(&issue.brief.title, MAX_TITLE_CHARS)
}

/// In order of what a reviewer most needs, because what does not fit is left out.
pub fn pull_request_body(issue: &Issue) -> String {
    let (spec, build) = (issue.spec.as_ref(), issue.build.as_ref());
    let summary =
        build.map(|build| &build.output.summary).or(spec.map(|spec| &spec.output.summary));
    let source = issue
        .url
        .as_ref()
        .map_or(safe::code(issue.key.as_str(), 100), |url| format!("[{}]({url})", issue.key));
    let risk = match (&issue.risk, spec) {
        (Some(risk), _) => format!(
            "Class {} of 3, because {}.",
            risk.class,
            safe::line(&risk.reason, MAX_ITEM_CHARS)
        ),
        (None, Some(spec)) => format!("Spec proposes class {} of 3.", spec.output.risk),
        (None, None) => String::new(),
    };

    let limitations = build.iter().flat_map(|build| build.output.limitations.clone());
    let checks = || build.iter().flat_map(|build| &build.evidence.checks);
    let mut parts = vec![
        summary.map(|summary| safe::block(summary, MAX_REPLY_CHARS)).unwrap_or_default(),
        format!("Made by Lightsout for {source} · Cost: {}", cost(issue)),
        section("Risk", format!("{risk} {}", gate::next_step(issue)).trim()),
        section("Evidence", &bullets(evidence(issue).into_iter())),
        section(
            "Limitations",
            &bullets(
                issue
                    .caveats()
                    .into_iter()
                    .chain(limitations)
                    .map(|text| safe::line(&text, MAX_ITEM_CHARS)),
            ),
        ),
        section("Review", &bullets(issue.findings().map(finding_line))),
        section(
            "Spec",
            &spec
                .map(|spec| {
                    folded(&issue.key.spec_path(), &safe::block(&spec.output.spec, MAX_SPEC_CHARS))
                })
                .unwrap_or_default(),
        ),
    ];
    parts.extend(checks().filter(|check| check.status != CheckStatus::Passed).map(outputs));
    paragraphs(parts)
}

pub(super) fn cost(issue: &Issue) -> String {
    let spend = issue.spend();
    format!("{}{}", spend.cost, if spend.estimated { " (estimated)" } else { "" })
}

fn evidence(issue: &Issue) -> Vec<String> {
    let Some(build) = &issue.build else {
        let command = issue.spec.as_ref().and_then(|spec| spec.output.acceptance_command.as_ref());
        let red = command.map(|command| {
            format!(
                "The acceptance tests, {}, fail as they should, so red CI is expected for now.",
                safe::code(command, 300)
            )
        });
        return ["Nothing is built yet.".to_owned()].into_iter().chain(red).collect();
    };
    let check = |check: &Check| {
        let result = match check.status {
            CheckStatus::Passed if check.name == ACCEPTANCE => {
                "passed, and failed before the change"
            }
            CheckStatus::Passed => "passed",
            CheckStatus::Inconclusive => "**inconclusive**, as it fails on the base too",
            CheckStatus::Failed => "**failed**",
        };
        format!("{} {result}: {}", safe::line(&check.name, 100), safe::code(&check.command, 300))
    };
    let ci = issue.ci.as_ref().and_then(|ci| match ci {
        CiResult::Passed => Some("CI passed".to_owned()),
        CiResult::Inconclusive { .. } => Some("CI is **inconclusive**".to_owned()),
        CiResult::Absent => None,
    });
    let approval = match &issue.phase {
        Phase::Ready { head } | Phase::Merging { head, .. } => {
            Some(format!("The review approved {}", safe::code(head.short(), 10)))
        }
        _ => None,
    };
    build.evidence.checks.iter().map(check).chain(ci).chain(approval).collect()
}

fn outputs(check: &Check) -> String {
    let on_base = check
        .base_output
        .as_ref()
        .map(|output| format!("\n\nOn the base:\n\n{}", safe::output(output, MAX_OUTPUT_CHARS)));
    let name = safe::code(&check.name, 100);
    folded(
        "Output of a check that is not green",
        &format!(
            "{name} with this change:\n\n{}{}",
            safe::output(&check.output, MAX_OUTPUT_CHARS),
            on_base.unwrap_or_default()
        ),
    )
}

fn section(heading: &str, content: &str) -> String {
    if content.is_empty() { String::new() } else { format!("### {heading}\n\n{content}") }
}

fn folded(label: &str, content: &str) -> String {
    format!("<details><summary>{label}</summary>\n\n{content}\n\n</details>")
}
