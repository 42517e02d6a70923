//! The merge base with its dependencies and caches, sealed before any branch code runs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lightsout_core::protocol::Stage;
use lightsout_core::settings::RepoConfig;
use lightsout_sandbox::{Mount, remove_tree};
use rustix::fs::syncfs;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::fault::{Fault, Result};
use crate::folders::{Held, Shelf, key_of};
use crate::leftovers::Leftovers;
use crate::shell::{COMMAND_TIMEOUT, Layout, Reach, Shell};
use crate::task::Task;
use crate::text::fence;

const SNAPSHOTS_KEPT: usize = 3;
/// Goes up whenever a snapshot made by earlier code must not be used.
const FORMAT: u32 = 2;

const WORKSPACE: &str = "workspace";
const HOME: &str = "home";
const INDEX: &str = "index";
const BASELINE: &str = "baseline.json";

pub(crate) struct Snapshot {
    entry: Held,
    pub(crate) baseline: Baseline,
}

/// What happened when the snapshot was made.
#[derive(Serialize, Deserialize)]
pub(crate) struct Baseline {
    /// The output of each check that failed, by its name.
    pub(crate) red: BTreeMap<String, String>,
    /// How long setup and checks took.
    pub(crate) took: Duration,
    pub(crate) leftovers: Leftovers,
    /// Setup made more than dependencies. The snapshot lacks that, so each view makes its own.
    pub(crate) setup_builds: bool,
    reached_hosts: Vec<String>,
}

impl Snapshot {
    pub(crate) async fn obtain(task: &Task<'_>) -> Result<Self> {
        task.journal.enter(Stage::Setup);
        require_programs(task)?;
        let shelf = Shelf::new(&task.cache.join("snapshots"), SNAPSHOTS_KEPT)?;
        let key = key_of(&(
            env!("CARGO_PKG_VERSION"),
            FORMAT,
            &task.repo.merge_base,
            &task.recipe,
            task.host.toolchain_fingerprint(),
            // A check may have been red only for want of a host, or of memory.
            &task.assignment.network.allow,
            &task.assignment.resources,
        ));
        if let Some(entry) = shelf.find(&key)? {
            return Self::read(entry);
        }
        let turn = shelf.take_turn().await?;
        // Another worker may have made it while this one waited.
        if let Some(entry) = shelf.find(&key)? {
            return Self::read(entry);
        }
        let draft = turn.draft()?;
        build(task, draft.path()).await?;
        // After a power cut, a name must not stand for files that never reached the disk.
        syncfs(File::open(draft.path())?).map_err(io::Error::from)?;
        Self::read(turn.seal(&draft, &key)?)
    }

    fn read(entry: Held) -> Result<Self> {
        let baseline = serde_json::from_slice(&fs::read(entry.path().join(BASELINE))?);
        let baseline = baseline.map_err(|error| {
            Fault::setup(format!("{} is damaged ({error}); delete it", entry.path().display()))
        })?;
        Ok(Self { entry, baseline })
    }

    pub(crate) fn workspace(&self) -> PathBuf {
        self.entry.path().join(WORKSPACE)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.entry.path().join(HOME)
    }

    /// Git's index for the workspace.
    pub(crate) fn index(&self) -> PathBuf {
        self.entry.path().join(INDEX)
    }

    /// The hosts that branch code may reach because the base's own setup or checks did.
    pub(crate) fn inherited_hosts(&self, task: &Task<'_>) -> Vec<String> {
        without_forge(&self.baseline.reached_hosts, &task.assignment.network.forge_hosts)
    }
}

fn without_forge(reached: &[String], forge_hosts: &[String]) -> Vec<String> {
    let dotted = |host: &str| {
        let name = host.split(':').next().unwrap_or(host);
        format!(".{}", name.trim_end_matches('.').to_lowercase())
    };
    let is_forge = |host: &str| forge_hosts.iter().any(|it| dotted(host).ends_with(&dotted(it)));
    reached.iter().filter(|host| !is_forge(host)).cloned().collect()
}

fn require_programs(task: &Task<'_>) -> Result<()> {
    if !task.host.has_program("git") {
        return Err(Fault::setup("the sandbox has no `git`; install it for the whole system"));
    }
    match task.recipe.needs.iter().find(|(program, _)| !task.host.has_program(program)) {
        None => Ok(()),
        Some((program, sign)) => Err(Fault::setup(format!(
            "{sign} calls for `{program}`, which is not on the PATH. Install it, or name other \
             `setup` and `[checks]` commands in {}.",
            RepoConfig::PATH
        ))),
    }
}

async fn build(task: &Task<'_>, folder: &Path) -> Result<()> {
    let (started, commit) = (Instant::now(), &task.repo.merge_base);
    let scratch = task.scratch.child("baseline")?;
    let (workspace, home) = (folder.join(WORKSPACE), folder.join(HOME));
    let git_dir = scratch.path().join("git");
    fs::create_dir(&workspace)?;
    fs::create_dir(&home)?;
    task.repo.write_throwaway(&git_dir, commit).await?;
    let layout = Layout {
        workspace: Mount::Writable(&workspace),
        home: Mount::Writable(&home),
        git_dir: &git_dir,
        inputs: None,
        scratch: &scratch.path().join("sandbox"),
        reach: Reach::Public,
    };
    let shell = Shell::start(task, layout).await?;

    shell.check_out(commit).await?;
    if let Some((command, run)) = shell.set_up(task).await? {
        return Err(broken_command("The setup command", command, &run.output, "`setup`"));
    }
    let (tracked, mut leftovers) =
        (task.repo.git.paths(commit.as_str()).await?, Leftovers::default());
    // Setup and checks may alter tracked files, and no verdict or commit may rest on that.
    leftovers.rewritten.extend(shell.restore(commit).await?);
    let setup_builds = !leftovers.survey(&workspace, &tracked)?.is_empty();
    let red = run_checks(task, &shell).await?;
    leftovers.rewritten.extend(shell.restore(commit).await?);

    let (took, reached_hosts) = (started.elapsed(), shell.reached_hosts());
    shell.close().await?;
    leftovers.survey(&workspace, &tracked)?.iter().try_for_each(|stale| remove_tree(stale))?;
    let baseline = Baseline { red, took, leftovers, setup_builds, reached_hosts };
    fs::write(folder.join(BASELINE), serde_json::to_vec(&baseline).expect("it is plain data"))?;
    let index = git_dir.join(INDEX);
    if !fs::symlink_metadata(&index)?.is_file() {
        return Err(Fault::setup("setup or a check replaced .git/index; make it leave .git alone"));
    }
    fs::copy(index, folder.join(INDEX))?;
    Ok(())
}

async fn run_checks(task: &Task<'_>, shell: &Shell) -> Result<BTreeMap<String, String>> {
    // The settings come from the base's tip, and may name a script that an older commit lacks.
    let settings_fit = task.repo.merge_base == task.assignment.checkout.base;
    let mut red = BTreeMap::new();
    for (name, command) in &task.recipe.checks {
        task.journal.enter(Stage::Baseline);
        let run = shell.run(command, COMMAND_TIMEOUT).await?;
        if run.never_started() && settings_fit {
            return Err(broken_command("The check", command, &run.output, "`[checks]`"));
        } else if !run.passed() {
            red.insert(name.clone(), run.output);
        }
    }
    Ok(red)
}

fn broken_command(what: &str, command: &str, output: &str, key: &str) -> Fault {
    Fault::setup(format!(
        "{what} `{command}` does not work on the base branch:\n{}\nInstall what it lacks, or \
         commit other commands as {key} in {}. They run in a sandbox, without root or your home \
         folder.",
        fence(output),
        RepoConfig::PATH
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branch_code_inherits_no_host_of_the_forge() {
        let reached = ["forge.test", "raw.forge.test", "myforge.test", "packages.test"];
        let inherited = without_forge(&reached.map(String::from), &["Forge.test:8443".into()]);
        assert_eq!(inherited, ["myforge.test", "packages.test"]);
    }
}
