//! An implement task: build the change until the worker's own run of the checks accepts it.

use lightsout_core::output::{CheckStatus, ImplementOutput};
use lightsout_core::protocol::{Build, Feedback, Outcome, Spec};

use super::MAX_RETURNS;
use super::conversation::{Conversation, Desk, path_rules};
use crate::fault::{Fault, Result};
use crate::snapshot::Snapshot;
use crate::task::Task;
use crate::words::{self, Briefing};
use crate::{checks, publish};

pub(super) async fn perform(
    task: &Task<'_>,
    spec: Option<&Spec>,
    feedback: &[Feedback],
) -> Result<Outcome> {
    let snapshot = &Snapshot::obtain(task).await?;
    let spec_files = spec.map_or(&[][..], |spec| &spec.files);
    let mut briefing = Briefing::new(task);
    briefing.spec_to_build(spec);
    briefing.red_checks(task, snapshot);
    briefing.work_on_branch(task, spec_files).await?;
    briefing.feedback(task, feedback);

    let desk = Desk::open(task, snapshot, &task.repo.start, briefing).await?;
    let rules = path_rules(task, &[], spec_files)?;
    let (mut conversation, mut output) =
        Conversation::hold::<ImplementOutput>(task, snapshot, &desk, rules).await?;

    let mut returns_left = MAX_RETURNS;
    let (head, evidence) = loop {
        let work = conversation.work().await?;
        let disputed = !output.disputes.is_empty();
        if !disputed && !changes_something(task, &work.tree, spec_files, feedback).await? {
            return Err(Fault::work("the agent neither changed anything nor disputed anything"));
        }
        let candidate = publish::commit(task, &work.tree, &conversation.output_files).await?;
        let evidence = checks::gather(task, snapshot, spec, &candidate).await?;
        if disputed || evidence.status() != CheckStatus::Failed {
            break (candidate, evidence);
        }
        if returns_left == 0 {
            return Err(Fault::work(words::checks_still_fail(&evidence)));
        }
        output = conversation.ask(&words::checks_fail(&evidence, returns_left)).await?;
        returns_left -= 1;
    };

    let private_files = conversation.output_files.iter().map(|(path, _)| path.clone()).collect();
    drop(conversation);
    desk.close().await?;
    publish::push(task, &head).await?;
    Ok(Outcome::Implemented(Build { head, output, evidence, private_files }))
}

/// Findings, requests and red CI ask for a change to the branch. Otherwise its earlier work may be enough,
/// as when spec has mended a disputed test.
async fn changes_something(
    task: &Task<'_>,
    tree: &str,
    spec_files: &[String],
    feedback: &[Feedback],
) -> Result<bool> {
    let is_rework = |it: &Feedback| {
        matches!(it, Feedback::Findings(_) | Feedback::RedCi(_) | Feedback::Requests(_))
    };
    let since =
        if feedback.iter().any(is_rework) { &task.repo.start } else { &task.repo.merge_base };
    Ok(!task.code_changes(since, tree, spec_files).await?.is_empty())
}
