//! One rollout's folder, and the commands that run in it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use humantime::format_duration;
use lightsout_core::landing::Stride;
use lightsout_core::{CommitSha, Issue, Redactor, Secret};
use lightsout_orchestrator::ports::{Deploying, PortError, PortResult};
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::run::{Ending, MAX_STARTS, Progress, Run};
use super::{Place, ask_again};

const PLAN: &str = "plan.json";
const RUNS: &str = "runs";
/// The commands' current folder.
const WORK: &str = "work";
const ROLLBACK: &str = "rollback";

const PACE: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(5)];
const MAX_EVIDENCE_BYTES: usize = 3000;
/// In the name of a variable.
const SECRET_HINTS: [&str; 6] = ["AUTH", "CREDENTIAL", "KEY", "PASS", "SECRET", "TOKEN"];

pub(super) struct Rollout<'a> {
    place: &'a Place,
    issue: &'a Issue,
    commit: &'a CommitSha,
    timeout: Duration,
    /// Beside those of earlier rollouts from the same repository and base, and nothing else.
    folder: PathBuf,
}

impl<'a> Rollout<'a> {
    pub(super) fn new(
        place: &'a Place,
        issue: &'a Issue,
        commit: &'a CommitSha,
        timeout: Duration,
    ) -> Self {
        let target = digest(&SHA256, format!("{} {}", place.repo, issue.target.base).as_bytes());
        let folder = place.folder.join(hex::encode(&target.as_ref()[..8])).join(commit.to_string());
        Self { place, issue, commit, timeout, folder }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.folder.exists()
    }

    /// The plan that this rollout was first given.
    pub(super) fn keep_first<T: Serialize + DeserializeOwned>(&self, plan: T) -> PortResult<T> {
        let file = self.folder.join(PLAN);
        if let Some(first) = fs::read(&file).ok().and_then(|it| serde_json::from_slice(&it).ok()) {
            return Ok(first);
        }
        fs::create_dir_all(&self.folder)
            .and_then(|()| fs::write(file, serde_json::to_vec(&plan)?))
            .map_err(|error| self.trouble(&error))?;
        Ok(plan)
    }

    /// Runs `line` once, however often it is called, and answers `success` if that works.
    pub(super) async fn run(
        &self,
        name: &str,
        line: &str,
        percent: u8,
        success: Stride,
    ) -> PortResult<Deploying> {
        let run = Run::in_folder(self.folder.join(RUNS).join(format!("{name}-{percent}")));
        let describe = |command: &mut Command| {
            command
                .env_clear()
                .envs(self.place.env.iter().cloned())
                .env("LIGHTSOUT_COMMIT", self.commit.to_string())
                .env("LIGHTSOUT_PERCENT", percent.to_string())
                .env("LIGHTSOUT_ISSUE", self.issue.key.as_str())
                .env("LIGHTSOUT_REPO", &self.place.repo)
                .env("LIGHTSOUT_BASE", &self.issue.target.base);
        };
        let progress = run.see_to(line, &self.folder.join(WORK), describe, self.timeout).await;
        let how = match progress.map_err(|error| self.trouble(&error))? {
            Progress::RunningFor(time) => return Ok(ask_again(time, PACE)),
            Progress::Ended(Ending::Exited(0)) => return Ok(Deploying::Answered(success)),
            Progress::Ended(Ending::Exited(status)) => format!("exited with status {status}"),
            Progress::Ended(Ending::Stopped) => {
                format!("did not end within {}", format_duration(self.timeout))
            }
            Progress::Ended(Ending::KeptDying) => format!("was killed {MAX_STARTS} times"),
        };
        let at = if percent > 0 { format!(" at {percent}%") } else { String::new() };
        let output = self.without_secrets(&run.output().await);
        let end = output.ceil_char_boundary(output.len().saturating_sub(MAX_EVIDENCE_BYTES));
        let evidence = format!("`{name}`{at} {how}.\n{}", &output[end..]);
        Ok(Deploying::Answered(Stride::Failed(evidence.trim_end().to_owned())))
    }

    /// Nothing says when its answer has been recorded, so the folder stays until the next rollout.
    pub(super) async fn roll_back(&self, line: &str) -> PortResult<Deploying> {
        for folder in children(&self.folder.join(RUNS)) {
            if !folder.ends_with(format!("{ROLLBACK}-0")) {
                Run::in_folder(folder).stop().await.map_err(|error| self.trouble(&error))?;
            }
        }
        self.run(ROLLBACK, line, 0, Stride::Done).await
    }

    pub(super) fn clear(&self) {
        remove(&self.folder);
    }

    /// They are over, because a repository has one rollout at a time.
    pub(super) fn clear_earlier_ones(&self) {
        let all = self.folder.parent().into_iter().flat_map(children);
        all.filter(|folder| *folder != self.folder).for_each(|folder| remove(&folder));
    }

    /// The output is posted on the issue, and a failing command may well print its credentials.
    fn without_secrets(&self, output: &str) -> String {
        let is_secret = |name: &str| SECRET_HINTS.iter().any(|it| name.to_uppercase().contains(it));
        let secrets = self.place.env.iter().filter(|(name, _)| is_secret(name));
        Redactor::new(secrets.map(|(_, value)| Secret::new(value))).redact(output).into_owned()
    }

    fn trouble(&self, error: &io::Error) -> PortError {
        PortError::Unavailable(format!(
            "cannot run a rollout in {}: {error}",
            self.folder.display()
        ))
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// What will not go must not hold up a rollout. The next one tries again.
fn remove(folder: &Path) {
    if let Err(error) = fs::remove_dir_all(folder) {
        tracing::warn!(folder = %folder.display(), cause = %error, "cannot remove it");
    }
}
