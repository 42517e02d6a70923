//! Many things, a line each.

use console::style;
use lightsout_core::Command;
use lightsout_orchestrator::{DeadLetter, Signal, Status, Work};

use super::{hang, one_line, plain};

pub(crate) fn table(statuses: &[Status]) -> String {
    let Some(width) = statuses.iter().map(|status| status.issue.key.as_str().len().max(5)).max()
    else {
        return "No issues yet. File one with `lightsout run \"TEXT\"` or `lightsout issue new \"TEXT\"`.".to_owned();
    };
    let heading = style(format!("{:width$}  {:15}  {:>8}  TITLE", "ISSUE", "PHASE", "COST"))
        .bold()
        .to_string();
    let rows = statuses.iter().map(|status @ Status { issue, .. }| {
        let (phase, title) = (issue.phase.name(), one_line(&issue.brief.title, 70));
        format!("{:width$}  {phase:15}  {:>8}  {title}", issue.key, status.spend().cost)
    });
    [heading].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

pub(crate) fn dead_letters(letters: &[DeadLetter]) -> String {
    if letters.is_empty() {
        return "No dead letters.".to_owned();
    }
    let entries = letters.iter().map(|DeadLetter { id, at, work, cause }| {
        format!(
            "{}  {at}  {}\n    {}\n",
            style(id).bold(),
            plain(&purpose(work)),
            hang(&plain(cause), 4)
        )
    });
    format!(
        "{}\nOnce the cause is mended: lightsout dead-letters replay",
        entries.collect::<String>()
    )
}

fn purpose(work: &Work) -> String {
    match work {
        Work::Signal(Signal::Ticket(ticket)) => {
            format!("read {} from the {} tracker", ticket.id, ticket.tracker)
        }
        Work::Signal(Signal::Repository { repo, .. }) => format!("follow a change in {repo}"),
        Work::Signal(Signal::PullRequest(issue))
        | Work::Command { issue, command: Command::CheckPullRequest, .. } => {
            format!("check the pull request of {issue}")
        }
        Work::Command { issue, command, .. } => match command {
            Command::StartTask(attempt) => format!("start worker {attempt}"),
            Command::StopTask(attempt) => format!("stop worker {attempt}"),
            Command::PublishPullRequest | Command::CheckPullRequest => {
                format!("publish the pull request of {issue}")
            }
            Command::RerunCi { .. } => format!("rerun CI for {issue}"),
            Command::PostReview(_) => format!("post the review of {issue}"),
            Command::Reply { .. } => format!("reply on the pull request of {issue}"),
            Command::ShowStatus => format!("update the status of {issue}"),
            Command::Announce(_) => format!("comment on {issue}"),
            Command::ShowGate => format!("update the gate's check on {issue}"),
            Command::Merge => format!("merge {issue}"),
            Command::LeaveMergeQueue => format!("take {issue} out of the merge queue"),
            Command::DeleteBranch => format!("delete the branch of {issue}"),
            Command::Deploy => format!("roll out {issue}"),
        },
    }
}
