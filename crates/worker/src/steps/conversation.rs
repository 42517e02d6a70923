//! A role's model at work in its own sandbox, from its first phase to its last answer.

use std::time::Duration;

use lightsout_agent::{Agent, Image, Setup};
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
use crate::shell::Shell;
use crate::snapshot::Snapshot;
use crate::task::{Task, rules_of};
use crate::words::{self, Briefing};
use crate::{attachments, guard};

/// Kept back from the agent for the commit, the push and the report.
const PUBLISHING_TIME: Duration = Duration::from_secs(60);
/// How often work goes back to the agent within one task, for whatever reason.
const MAX_RETURNS: u32 = 3;

/// The agent's sandbox, and the message that it starts from.
pub(super) struct Desk<'a> {
    bench: Bench,
    opening: String,
    images: Vec<Image<'a>>,
    _inputs: Scratch,
}

impl<'a> Desk<'a> {
    pub(super) async fn open(
        task: &Task<'a>,
        snapshot: &Snapshot,
        commit: &CommitSha,
        mut briefing: Briefing,
    ) -> Result<Self> {
        task.journal.enter(Stage::Sandbox);
        let inputs = task.scratch.child("inputs")?;
        let bench = Bench::open(task, snapshot, commit, Some(inputs.path())).await?;
        briefing.failed_setup(bench.failed_setup.as_ref());
        let attached = attachments::unpack(task.assignment, inputs.path())?;
        briefing.attachments(&attached);
        briefing.write_files(inputs.path())?;
        let images = attached.into_iter().filter_map(|it| it.image).collect();
        Ok(Self { bench, opening: briefing.message(), images, _inputs: inputs })
    }

    pub(super) async fn close(self) -> Result<()> {
        self.bench.close().await
    }
}

pub(super) struct Conversation<'a> {
    task: &'a Task<'a>,
    snapshot: &'a Snapshot,
    desk: &'a Desk<'a>,
    rules: PathRules,
    agent: Agent<'a, Shell>,
    /// The closing text of each phase that has an `outputFile`, by that file.
    pub(super) output_files: Vec<(String, String)>,
    pub(super) returns_left: u32,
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
    rules_of(role, &with(&role.writable_paths, writable), &with(&task.protected, &protected))
}

impl<'a> Conversation<'a> {
    /// Runs every phase of the role, and returns the last one's answer.
    pub(super) async fn hold<T: Serialize + DeserializeOwned>(
        task: &'a Task<'a>,
        snapshot: &'a Snapshot,
        desk: &'a Desk<'a>,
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
            images: &desk.images,
            paths: rules.clone(),
            budget: task.assignment.budget,
            deadline: task.deadline - (checking_time + PUBLISHING_TIME).min(task.time_left() / 2),
            workbench: &desk.bench.shell,
            observer: task.journal,
        });
        let agent = agent.map_err(Failure::from)?;
        let (output_files, returns_left) = (Vec::new(), MAX_RETURNS);
        let mut this = Self { task, snapshot, desk, rules, agent, output_files, returns_left };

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

    /// Uses up one of the returns, and gives the model's new answer.
    pub(super) async fn send_back<T: Serialize + DeserializeOwned>(
        &mut self,
        why: &str,
    ) -> Result<T> {
        self.returns_left -= 1;
        self.ask(why).await
    }

    /// Says something in the last phase, and returns the model's answer to it.
    async fn ask<T: Serialize + DeserializeOwned>(&mut self, message: &str) -> Result<T> {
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

    /// The workspace as a tree, once it passes the diff check. If the model has to mend something
    /// first, its new answer replaces `answer`.
    pub(super) async fn work<T: Serialize + DeserializeOwned>(
        &mut self,
        answer: &mut T,
    ) -> Result<Capture> {
        let Task { journal, repo, .. } = self.task;
        loop {
            journal.enter(Stage::DiffCheck);
            let work = capture(self.task, self.snapshot, &self.desk.bench, &self.rules).await?;
            let flaws = guard::inspect(repo, &work, &self.rules, &journal.redactor()).await?;
            *answer = match self.returns_left {
                _ if flaws.is_empty() => return Ok(work),
                0 => return Err(Fault::work(words::flaws_remain(&flaws))),
                left => self.send_back(&words::mend_flaws(&flaws, left)).await?,
            };
        }
    }
}
