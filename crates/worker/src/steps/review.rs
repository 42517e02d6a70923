//! A review task: the code and the evidence, and no trace of how the implementer thought.

use std::slice;

use lightsout_core::output::{Evidence, Finding};
use lightsout_core::protocol::{Outcome, Spec};

use super::conversation::{Conversation, Desk, path_rules};
use crate::fault::Result;
use crate::git::Draft;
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
    // One commit stands in for the branch, whose own commits would lead to the hidden files.
    let mut draft = Draft::new(git, head.as_str(), &task.scratch)?;
    hidden_files.iter().for_each(|path| draft.set(path.as_ref(), None));
    let tree = draft.finish().await?;
    let stand_in =
        git.commit(&tree, slice::from_ref(merge_base), "The change under review").await?;

    let (old, except) = (merge_base.as_str(), task.intent_folder());
    let mut briefing = Briefing::new(task);
    briefing.spec_to_judge_by(inputs.spec);
    briefing.evidence(inputs.evidence);
    briefing.earlier_findings(inputs.earlier_findings);
    briefing.diff(
        &git.line_counts(old, &tree, &except).await?,
        git.patch(old, &tree, &except, MAX_PATCH_BYTES).await?,
    );

    let desk = Desk::open(task, snapshot, &stand_in, briefing).await?;
    let (_, output) =
        Conversation::hold(task, snapshot, &desk, path_rules(task, &[], &[])?).await?;
    desk.close().await?;
    Ok(Outcome::Reviewed { head: head.clone(), output })
}
