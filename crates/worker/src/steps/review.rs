//! A review task: the code and the evidence, and no trace of how the implementer thought.

use lightsout_core::output::{Evidence, Finding};
use lightsout_core::protocol::{Outcome, Spec};

use super::conversation::{Conversation, path_rules};
use super::desk::Desk;
use crate::fault::Result;
use crate::snapshot::Snapshot;
use crate::task::Task;
use crate::words::Briefing;

const MAX_PATCH_BYTES: u64 = 1024 * 1024;

pub(super) struct Inputs<'a> {
    pub(super) spec: Option<&'a Spec>,
    pub(super) evidence: &'a Evidence,
    pub(super) earlier_findings: &'a [Finding],
}

pub(super) async fn perform(
    task: &Task<'_>,
    inputs: &Inputs<'_>,
    hidden_files: &[String],
) -> Result<Outcome> {
    let snapshot = &Snapshot::obtain(task).await?;
    let (git, head, merge_base) = (&task.repo.git, &task.repo.start, &task.repo.merge_base);
    let except = task.intent_folder();
    // A person may have copied or renamed the plan, so of that folder only spec's files are shown.
    let spec_files = inputs.spec.map_or(&[][..], |spec| &spec.files);
    let is_among = |files: &[String], path: &str| files.iter().any(|file| file == path);
    let is_hidden = |path: &str| {
        is_among(hidden_files, path) || (path.starts_with(&except) && !is_among(spec_files, path))
    };
    let stand_in = task.stand_in(head, is_hidden).await?;

    let (old, new) = (merge_base.as_str(), stand_in.as_str());
    let mut briefing = Briefing::new(task);
    briefing.spec_to_judge_by(inputs.spec);
    briefing.evidence(inputs.evidence);
    briefing.earlier_findings(inputs.earlier_findings);
    let mut changes = git.survey(old, new, &[]).await?.changes;
    changes.retain(|change| !change.path.starts_with(&except));
    briefing.diff(&changes, git.patch(old, new, &except, MAX_PATCH_BYTES).await?);

    let (desk, resumed) = Desk::open(task, snapshot, &stand_in, briefing).await?;
    let (_, output) =
        Conversation::hold(task, snapshot, &desk, resumed, path_rules(task, &[], &[])?).await?;
    desk.close().await?;
    Ok(Outcome::Reviewed { head: head.clone(), output })
}
