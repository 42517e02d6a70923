//! What the implementer is told when other people's commits have come into its branch.

use lightsout_core::output::Evidence;

use super::briefing::Briefing;
use crate::fault::Result;
use crate::git::{BASE_BRANCH, OUR_SIDE};
use crate::task::Task;

impl Briefing {
    pub(crate) async fn merge(&mut self, task: &Task<'_>) -> Result<()> {
        let conflicts = &task.repo.conflicts;
        if task.repo.parents.len() > 1 {
            self.say("## The base has moved on");
            self.say(format!(
                "The factory has merged it into this branch, and your workspace holds the result. \
                 `HEAD^1` is the branch before the merge, and `{BASE_BRANCH}` is the new base. Run \
                 no merge or rebase yourself: the factory commits your files as the merge."
            ));
        }
        if !conflicts.is_empty() {
            self.say(format!(
                "Git could not settle these. It calls this issue's side `{OUR_SIDE}`:"
            ));
            self.quote("conflicts", conflicts.accounts.join("\n"));
            self.say(format!(
                "Resolve each so that what both sides meant still holds. In a text file, the markers \
                 enclose the branch's lines, then after `|||||||` the lines that both began from, \
                 then after `=======` the base's. Leave no marker. A conflict over a binary, deleted \
                 or renamed file has none, and is committed as you leave it, so decide each: \
                 `git checkout {BASE_BRANCH} -- PATH` takes the base's version. Make a lockfile \
                 again with its tool. Your `summary` still describes the issue's whole change; put \
                 anything that you had to give up under `limitations`."
            ));
        }
        let commits = task.repo.incoming_commits().await?;
        if !commits.is_empty() {
            let which = if conflicts.is_empty() { "" } else { " to those files" };
            self.say(format!(
                "The base's latest commits{which}, each of which `git show` explains:"
            ));
            self.quote("base-commits", commits);
        }
        Ok(())
    }

    /// `checked` is the factory's run on the branch as others have left it, if it made one.
    pub(crate) fn red_start(&mut self, checked: Option<&Evidence>) {
        let Some(evidence) = checked else { return };
        self.say("## Checks that now fail");
        self.say(
            "Nothing conflicts, but the branch does not work with those commits. Adapt the rest of \
             it, and keep what they have changed.",
        );
        super::replies::failed(evidence).for_each(|it| self.quote_run(&it.command, &it.output));
    }
}
