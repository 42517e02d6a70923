//! A role's model at work in its own sandbox, from its first phase to its last answer.

use std::time::Duration;

use lightsout_agent::{Agent, Setup};
use lightsout_core::CommitSha;
use lightsout_core::paths::{PathPattern, PathRules};
use lightsout_core::protocol::{Failure, Stage};
use lightsout_core::role::{Phase, Step};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bench::Bench;
use crate::capture::{Capture, capture};
use crate::fault::{Fault, Result};
use crate::folders::Scratch;
use crate::guard;
use crate::shell::Shell;
use crate::snapshot::Snapshot;
use crate::task::Task;
use crate::words::{self, Briefing};

/// Kept back from the agent for the commit, the push and the report.
const PUBLISHING_TIME: Duration = Duration::from_secs(60);

/// The agent's sandbox, and the message that it starts from.
pub(super) struct Desk {
    bench: Bench,
    opening: String,
    _inputs: Scratch,
}

impl Desk {
    pub(super) async fn open(
        task: &Task<'_>,
        snapshot: &Snapshot,
        commit: &CommitSha,
        mut briefing: Briefing,
    ) -> Result<Self> {
        task.journal.enter(Stage::Sandbox);
        let inputs = task.scratch.child("inputs")?;
        let bench = Bench::open(task, snapshot, commit, Some(inputs.path())).await?;
        briefing.failed_setup(bench.failed_setup.as_ref());
        briefing.write_files(inputs.path())?;
        Ok(Self { bench, opening: briefing.message(), _inputs: inputs })
    }

    pub(super) async fn close(self) -> Result<()> {
        self.bench.close().await
    }
}

pub(super) struct Conversation<'a> {
    task: &'a Task<'a>,
    snapshot: &'a Snapshot,
    desk: &'a Desk,
    rules: PathRules,
    agent: Agent<'a, Shell>,
    /// The closing text of each phase that has an `outputFile`, by that file.
    pub(super) output_files: Vec<(String, String)>,
}

/// The role's own rules, widened to `writable` and narrowed by `protected`.
pub(super) fn path_rules(
    task: &Task<'_>,
    writable: &[String],
    protected: &[String],
) -> Result<PathRules> {
    let role = &task.assignment.role;
    let with = |patterns: &[PathPattern], paths: &[String]| -> Vec<_> {
        let literals = paths.iter().map(|path| PathPattern::literal(path));
        patterns.iter().cloned().chain(literals).collect()
    };
    // Whatever the role says, only the worker writes the spec and the `outputFile`s.
    let protected = [protected, &[task.intent_folder()]].concat();
    PathRules::new(&with(&role.writable_paths, writable), &with(&role.protected_paths, &protected))
        .map_err(|error| Fault::setup(format!("mend the paths of role `{}`: {error}", role.name)))
}

impl<'a> Conversation<'a> {
    /// Runs every phase of the role, and returns the last one's answer.
    pub(super) async fn hold<T: Serialize + DeserializeOwned>(
        task: &'a Task<'a>,
        snapshot: &'a Snapshot,
        desk: &'a Desk,
        rules: PathRules,
    ) -> Result<(Self, T)> {
        task.journal.enter(Stage::Agent);
        let role = &task.assignment.role;
        let checking_time = match role.step {
            Step::Spec | Step::Implement => 2 * snapshot.baseline.took,
            Step::Review | Step::Triage => Duration::ZERO,
        };
        let agent = Agent::new(Setup {
            issue: &task.issue,
            role,
            models: &task.assignment.models,
            context: words::context(task, snapshot).await?,
            paths: rules.clone(),
            budget: task.assignment.budget,
            deadline: task.deadline - (checking_time + PUBLISHING_TIME).min(task.time_left() / 2),
            workbench: &desk.bench.shell,
            observer: task.journal,
        });
        let agent = agent.map_err(Failure::from)?;
        let mut this = Self { task, snapshot, desk, rules, agent, output_files: Vec::new() };

        let mut opening = Some(desk.opening.as_str());
        let (last, earlier) = this.phases()?;
        for phase in earlier {
            let message = words::phase_message(opening.take(), phase);
            let text = this.agent.converse(phase, &message).await.map_err(Failure::from)?;
            this.keep(phase, text);
        }
        let answer = this.ask(&words::phase_message(opening, last)).await?;
        Ok((this, answer))
    }

    fn phases(&self) -> Result<(&'a Phase, &'a [Phase])> {
        let phases = &self.task.assignment.role.phases;
        phases.split_last().ok_or_else(|| Fault::setup("the role has no phase; give it one"))
    }

    /// Says something in the last phase, and returns the model's answer to it.
    pub(super) async fn ask<T: Serialize + DeserializeOwned>(
        &mut self,
        message: &str,
    ) -> Result<T> {
        self.task.journal.enter(Stage::Agent);
        let (last, _) = self.phases()?;
        let answer = self.agent.conclude(last, message).await.map_err(Failure::from)?;
        self.keep(last, serde_json::to_string_pretty(&answer).expect("an answer is plain data"));
        Ok(answer)
    }

    fn keep(&mut self, phase: &Phase, text: String) {
        if let Some(path) = phase.output_file(&self.task.issue) {
            self.output_files.retain(|(earlier, _)| *earlier != path);
            self.output_files.push((path, text));
        }
    }

    /// The workspace as a tree, provided that it passes the diff check.
    pub(super) async fn work(&self) -> Result<Capture> {
        let Task { journal, repo, .. } = self.task;
        journal.enter(Stage::DiffCheck);
        let work = capture(self.task, self.snapshot, &self.desk.bench.workspace).await?;
        let differences = repo.git.differences(repo.start.as_str(), &work.tree).await?;
        guard::inspect(&repo.git, &differences, &self.rules, &journal.redactor()).await?;
        Ok(work)
    }
}
