//! A sandbox on a throwaway view of the snapshot, moved to one commit.

use std::fs;
use std::path::Path;

use lightsout_core::CommitSha;
use lightsout_core::output::{Check, CheckStatus};
use lightsout_sandbox::{Mount, View};

use crate::fault::Result;
use crate::folders::Scratch;
use crate::shell::{Layout, Reach, Shell};
use crate::snapshot::Snapshot;
use crate::task::Task;

/// Fields drop in order: the processes end before their folders go.
pub(crate) struct Bench {
    pub(crate) shell: Shell,
    pub(crate) workspace: View,
    /// Setup as it failed, if the commit changes the dependencies and they would not install.
    pub(crate) failed_setup: Option<Check>,
    _home: View,
    _folder: Scratch,
}

impl Bench {
    pub(crate) async fn open(
        task: &Task<'_>,
        snapshot: &Snapshot,
        commit: &CommitSha,
        inputs: Option<&Path>,
    ) -> Result<Self> {
        let folder = task.scratch.child("bench")?;
        let place = |name| folder.path().join(name);
        let workspace = View::new(&task.host, &snapshot.workspace(), &place("workspace"))?;
        let home = View::new(&task.host, &snapshot.home(), &place("home"))?;
        task.repo.write_throwaway(&place("git"), commit).await?;
        fs::copy(snapshot.index(), place("git/index"))?;
        let layout = Layout {
            workspace: Mount::View(&workspace),
            home: Mount::View(&home),
            git_dir: &place("git"),
            inputs,
            scratch: &place("sandbox"),
            reach: Reach::Only(snapshot.inherited_hosts(task)),
        };
        let shell = Shell::start(task, layout).await?;
        shell.check_out(commit).await?;

        let changes = task.repo.git.differences(task.repo.merge_base.as_str(), commit.as_str());
        let mut failed_setup = None;
        if changes.await?.iter().any(|change| task.recipe.depends_on(&change.name())) {
            failed_setup = shell.set_up(task).await?.map(|(command, run)| Check {
                name: "setup".to_owned(),
                command: command.to_owned(),
                status: CheckStatus::Failed,
                output: run.output,
                base_output: None,
            });
            shell.check_out(commit).await?;
        }
        Ok(Self { shell, workspace, failed_setup, _home: home, _folder: folder })
    }

    pub(crate) async fn close(self) -> Result<()> {
        self.shell.close().await
    }
}
