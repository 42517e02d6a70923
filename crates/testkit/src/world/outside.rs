//! Everything outside the orchestrator, in memory: tracker, forge, launcher, models and clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use lightsout_core::Target;
use lightsout_core::gate::{MergeFacts, MergeQueue, Ruling};
use lightsout_core::landing::Stride;
use lightsout_core::protocol::{Attachment, Login, Remote};
use lightsout_core::{
    AttemptId, CiResult, CommitSha, Issue, IssueKey, Model, Notice, Price, PullRequest, Review,
    Secret, Thread, Timestamp, Usd, Wire,
};
use lightsout_orchestrator::Signal;
use lightsout_orchestrator::ports::{
    Access, BaseCommit, Ci, Clock, Comment, DeployStep, Deployer, Deploying, Deployment, Forge,
    GateCheck, Launcher, Merge, Models, PortError, PortResult, PullRequestState, Rejection, Source,
    Ticket, Tracker, Webhook, Worker,
};

pub const TRACKER: &str = "fake";
pub const MODEL_KEY: &str = "the-model-key";

#[derive(Default)]
pub struct Outside(Mutex<Facts>);

/// How things stand. Tests change this directly, as people and machines would.
#[derive(Default)]
pub struct Facts {
    pub now: Timestamp,
    /// What the factory did that someone could see, in order.
    pub journal: Vec<String>,
    /// What the next calls to a port (`tickets`, `statuses` and `tracker` for a tracker's reads,
    /// statuses and comments; `forge`, `merges`, `deployer`, `source`, `launcher`) will suffer.
    pub faults: BTreeMap<&'static str, VecDeque<Fault>>,

    pub tickets: BTreeMap<String, Ticket>,
    pub statuses: BTreeMap<IssueKey, &'static str>,
    /// The ids of all that has been posted.
    pub posted: BTreeSet<String>,
    pub uploads: BTreeMap<String, Vec<u8>>,
    /// Changes that only polling will find.
    pub unannounced: Vec<Signal>,

    pub branches: BTreeMap<String, CommitSha>,
    pub settings_files: BTreeMap<String, Vec<u8>>,
    pub pulls: BTreeMap<IssueKey, Pull>,
    /// `None` where the repository has no CI. Otherwise a commit that is not here is pending.
    pub ci: Option<BTreeMap<CommitSha, Ci>>,

    /// The base's tip as each issue's branch last took it in.
    pub bases: BTreeMap<IssueKey, CommitSha>,
    /// Whether the gate's check passes, by commit.
    pub gate_checks: BTreeMap<CommitSha, bool>,
    /// Newest first.
    pub base_commits: Vec<BaseCommit>,
    /// `None` where there is no deployer. Otherwise its next answers; with none, it asks to wait.
    pub strides: Option<VecDeque<Stride>>,
    /// What the forge's own pipeline says, once it says anything.
    pub deployment: Option<Deployment>,

    pub workers: BTreeMap<AttemptId, Process>,
    pub free_disk_bytes: Option<u64>,
}

pub enum Fault {
    /// The call fails and has no effect.
    Fails(PortError),
    /// The call has its effect, and the caller never learns of it.
    ReplyLost,
}

#[derive(Default)]
pub struct Pull {
    pub draft: bool,
    pub ended: Option<PullRequestState>,
    pub conflicts_with: Option<CommitSha>,
    pub comments: Vec<Comment>,
    pub facts: MergeFacts,
}

pub struct Process {
    pub secret: Secret,
    pub ended: Option<String>,
}

impl Outside {
    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap()
    }

    fn post(&self, port: &'static str, id: &str, text: String) -> PortResult<()> {
        self.call(port, |facts| {
            if facts.posted.insert(id.to_owned()) {
                facts.journal.push(text);
            }
        })
    }

    fn call<T>(&self, port: &'static str, effect: impl FnOnce(&mut Facts) -> T) -> PortResult<T> {
        let mut facts = self.facts();
        match facts.faults.entry(port).or_default().pop_front() {
            None => Ok(effect(&mut facts)),
            Some(Fault::Fails(error)) => Err(error),
            Some(Fault::ReplyLost) => {
                effect(&mut facts);
                Err(PortError::Unavailable(format!("the {port} hung up")))
            }
        }
    }
}

/// A commit id that shows its number.
pub fn sha(number: u64) -> CommitSha {
    format!("{number:010}{}", "0".repeat(30)).parse().unwrap()
}

impl Clock for Outside {
    fn now(&self) -> Timestamp {
        self.facts().now
    }
}

impl Models for Outside {
    fn resolve(&self, name: &str) -> PortResult<Model> {
        let one = Usd::dollars(1);
        Ok(Model {
            id: name.to_owned(),
            wire: Wire::Messages,
            base_url: "http://model.invalid".to_owned(),
            key: Some(Secret::new(MODEL_KEY)),
            key_setting: "KEY".to_owned(),
            price: Price { input: one, output: one, cache_read: one, cache_write: one },
            price_assumed: false,
            context_tokens: 100_000,
            max_output_tokens: 10_000,
        })
    }
}

#[async_trait]
impl Tracker for Outside {
    fn name(&self) -> &str {
        TRACKER
    }

    async fn ticket(&self, id: &str) -> PortResult<Option<Ticket>> {
        self.call("tickets", |facts| facts.tickets.get(id).cloned())
    }

    async fn download(&self, attachment: &Attachment) -> PortResult<Vec<u8>> {
        let bytes = self.call("tracker", |facts| facts.uploads.get(&attachment.url).cloned())?;
        bytes.ok_or(PortError::Refused("no such upload".to_owned()))
    }

    async fn show_status(&self, issue: &Issue) -> PortResult<()> {
        self.call("statuses", |facts| {
            facts.statuses.insert(issue.key.clone(), issue.phase.name());
        })
    }

    async fn announce(&self, issue: &Issue, notice_id: &str, notice: &Notice) -> PortResult<()> {
        let text = match notice {
            Notice::Questions(questions) => format!("asks: {}", questions.join(" ")),
            Notice::WhichRepository(choices) => format!("asks which: {}", choices.join(" ")),
            Notice::Reply(text) => format!("replies: {text}"),
            Notice::NotDeployed(why) => format!("not deployed: {why}"),
            Notice::RolledBack { evidence, .. } => format!("rolled back: {evidence}"),
            Notice::SpecReady => "spec ready".to_owned(),
            Notice::Approved { .. } => "approved".to_owned(),
            Notice::Escalated(reason) => format!("escalated: {reason}"),
        };
        self.post("tracker", notice_id, format!("{} {text}", issue.key))
    }
}

#[async_trait]
impl Source for Outside {
    fn name(&self) -> &str {
        TRACKER
    }

    fn read_webhook(&self, _: &Webhook<'_>) -> Result<Vec<Signal>, Rejection> {
        Err(Rejection::NotSetUp)
    }

    fn poll_interval(&self) -> Duration {
        Duration::from_secs(300)
    }

    async fn poll(&self, cursor: Option<&str>) -> PortResult<(Vec<Signal>, String)> {
        let seen = cursor.map_or(0, |cursor| cursor.parse().unwrap());
        self.call("source", |facts| {
            (facts.unannounced[seen..].to_vec(), facts.unannounced.len().to_string())
        })
    }
}

#[async_trait]
impl Forge for Outside {
    fn serves(&self, _: &str) -> bool {
        true
    }

    fn hosts(&self) -> Vec<String> {
        vec!["forge.invalid".to_owned()]
    }

    async fn default_branch(&self, _: &str) -> PortResult<String> {
        self.call("forge", |_| super::BASE.to_owned())
    }

    async fn branch_head(&self, _: &str, branch: &str) -> PortResult<Option<CommitSha>> {
        self.call("forge", |facts| facts.branches.get(branch).cloned())
    }

    async fn settings_files(
        &self,
        _: &str,
        _: &CommitSha,
    ) -> PortResult<BTreeMap<String, Vec<u8>>> {
        self.call("forge", |facts| facts.settings_files.clone())
    }

    async fn remote(&self, repo: &str, access: Access) -> PortResult<Remote> {
        let login = Login {
            user: "factory".to_owned(),
            token: Secret::new(format!("git-token-{access:?}")),
        };
        self.call("forge", |_| Remote { url: repo.to_owned(), login: Some(login) })
    }

    async fn publish(&self, issue: &Issue) -> PortResult<PullRequest> {
        let draft = issue.is_draft();
        self.call("forge", |facts| {
            let before = facts
                .pulls
                .remove(&issue.key)
                .filter(|pull| pull.ended.is_none() || issue.pull_request.is_some());
            let state = if draft { "draft" } else { "ready" };
            match &before {
                None => facts.journal.push(format!("{} pull request opened: {state}", issue.key)),
                Some(pull) if pull.draft != draft => {
                    facts.journal.push(format!("{} pull request: {state}", issue.key))
                }
                Some(_) => {}
            }
            facts.pulls.insert(issue.key.clone(), Pull { draft, ..before.unwrap_or_default() });
            PullRequest { id: issue.key.to_string(), url: None }
        })
    }

    async fn pull_request_state(
        &self,
        issue: &Issue,
        _: &PullRequest,
    ) -> PortResult<PullRequestState> {
        self.call("forge", |facts| {
            let head = facts.branches.get(&issue.key.branch()).cloned();
            let Pull { ended, conflicts_with, comments, .. } = &facts.pulls[&issue.key];
            let open = |head| PullRequestState::Open {
                head,
                conflicts_with: conflicts_with.clone(),
                comments: comments.clone(),
            };
            match ended.clone().or(head.map(open)) {
                Some(PullRequestState::Closed { .. }) | None => {
                    PullRequestState::Closed { comments: comments.clone() }
                }
                Some(state) => state,
            }
        })
    }

    async fn ci(&self, _: &Issue, head: &CommitSha) -> PortResult<Ci> {
        self.call("forge", |facts| match &facts.ci {
            None => Ci::Finished(CiResult::Absent),
            Some(runs) => runs.get(head).cloned().unwrap_or(Ci::Pending),
        })
    }

    async fn rerun_ci(&self, issue: &Issue, _: &CommitSha, run: &str) -> PortResult<()> {
        self.post("forge", &format!("rerun {run}"), format!("{} CI rerun", issue.key))
    }

    async fn post_review(
        &self,
        issue: &Issue,
        _: &PullRequest,
        id: &str,
        review: &Review,
    ) -> PortResult<()> {
        self.post(
            "forge",
            id,
            format!("{} review posted, findings: {}", issue.key, review.output.findings.len()),
        )
    }

    async fn reply(
        &self,
        issue: &Issue,
        _: &PullRequest,
        id: &str,
        thread: Option<&Thread>,
        text: &str,
    ) -> PortResult<()> {
        let place = thread.map_or("the pull request", |thread| &thread.path);
        self.post("forge", id, format!("{} replies on {place}: {text}", issue.key))
    }

    async fn merge_facts(
        &self,
        issue: &Issue,
        _: &PullRequest,
        _: &CommitSha,
    ) -> PortResult<MergeFacts> {
        self.call("forge", |facts| MergeFacts {
            behind: facts.behind(issue),
            ..facts.pulls[&issue.key].facts.clone()
        })
    }

    async fn show_gate(&self, _: &str, commit: &CommitSha, check: GateCheck<'_>) -> PortResult<()> {
        let passes = match check {
            GateCheck::Factory { ruling, .. } => ruling.is_some_and(Ruling::passes),
            GateCheck::NotOurs => true,
        };
        self.call("forge", |facts| {
            facts.gate_checks.insert(commit.clone(), passes);
        })
    }

    async fn merge(&self, issue: &Issue, _: &PullRequest, head: &CommitSha) -> PortResult<Merge> {
        self.call("merges", |facts| {
            let is_pinned = facts.branches.get(&issue.key.branch()) == Some(head);
            let is_behind = facts.behind(issue).is_some();
            let pull = facts.pulls.get_mut(&issue.key).unwrap();
            match (&pull.ended, &pull.facts.queue) {
                (Some(PullRequestState::Merged { .. }), _) => Merge::Done,
                _ if pull.ended.is_some() || !is_pinned => Merge::Outdated,
                (_, MergeQueue::Absent) if is_behind => Merge::Outdated,
                (_, MergeQueue::Absent) => {
                    facts.journal.push(format!("{} merged by the gate", issue.key));
                    facts.merge(&issue.key);
                    Merge::Done
                }
                _ => {
                    pull.facts.queue = MergeQueue::Holding;
                    Merge::Enqueued
                }
            }
        })
    }

    async fn leave_merge_queue(&self, issue: &Issue, _: &PullRequest) -> PortResult<()> {
        self.call("forge", |facts| {
            let queue = &mut facts.pulls.get_mut(&issue.key).unwrap().facts.queue;
            if *queue == MergeQueue::Holding {
                *queue = MergeQueue::Open;
            }
        })
    }

    async fn delete_branch(&self, issue: &Issue, head: &CommitSha) -> PortResult<()> {
        self.call("forge", |facts| {
            facts.branches.retain(|name, tip| *name != issue.key.branch() || tip != head)
        })
    }

    async fn recent_commits(&self, _: &str, _: &str) -> PortResult<Vec<BaseCommit>> {
        self.call("forge", |facts| facts.base_commits.clone())
    }

    async fn deployment(&self, _: &str, _: &CommitSha, _: &str) -> PortResult<Deployment> {
        self.call("forge", |facts| facts.deployment.clone().unwrap_or(Deployment::Pending))
    }
}

impl Facts {
    /// Adds a commit to the base.
    pub fn commit_to_base(&mut self, message: &str) -> CommitSha {
        let id = sha(1_000_000 + self.base_commits.len() as u64);
        self.base_commits.insert(0, BaseCommit { id: id.clone(), message: message.to_owned() });
        self.branches.insert(super::BASE.to_owned(), id.clone());
        id
    }

    /// Merges an issue's pull request as it stands.
    pub fn merge(&mut self, issue: &IssueKey) {
        let (head, commit) =
            (self.branches[&issue.branch()].clone(), self.commit_to_base("A merge"));
        self.pulls.get_mut(issue).unwrap().ended = Some(PullRequestState::Merged { head, commit });
    }

    fn behind(&self, issue: &Issue) -> Option<CommitSha> {
        let tip = &self.branches[super::BASE];
        (self.bases.get(&issue.key) != Some(tip)).then(|| tip.clone())
    }

    fn stride(&mut self, doing: String) -> Deploying {
        let stride = self.strides.as_mut().and_then(VecDeque::pop_front);
        self.journal.extend(stride.as_ref().map(|_| doing));
        stride.map_or(Deploying::AskAgainIn(Duration::from_secs(30)), Deploying::Answered)
    }
}

#[async_trait]
impl Deployer for Outside {
    fn serves(&self, _: &Target) -> bool {
        self.facts().strides.is_some()
    }

    async fn advance(&self, step: &DeployStep<'_>) -> PortResult<Deploying> {
        self.call("deployer", |facts| {
            facts.stride(format!("{} deploy step {}", step.issue.key, step.number))
        })
    }

    async fn roll_back(&self, issue: &Issue, _: &CommitSha) -> PortResult<Deploying> {
        self.call("deployer", |facts| facts.stride(format!("{} roll back", issue.key)))
    }
}

#[async_trait]
impl Launcher for Outside {
    async fn launch(&self, attempt: &AttemptId, secret: &Secret) -> PortResult<()> {
        self.call("launcher", |facts| {
            let earlier = facts
                .workers
                .insert(attempt.clone(), Process { secret: secret.clone(), ended: None });
            assert!(earlier.is_none(), "{attempt} was launched twice");
            facts.journal.push(format!("launch {attempt}"));
        })
    }

    async fn workers(&self) -> PortResult<Vec<Worker>> {
        let worker = |(attempt, process): (&AttemptId, &Process)| Worker {
            attempt: attempt.clone(),
            ended: process.ended.clone(),
        };
        Ok(self.facts().workers.iter().map(worker).collect())
    }

    fn free_disk_bytes(&self) -> Option<u64> {
        self.facts().free_disk_bytes
    }

    async fn remove(&self, attempt: &AttemptId) -> PortResult<()> {
        self.call("launcher", |facts| {
            if facts.workers.remove(attempt).is_some_and(|process| process.ended.is_none()) {
                facts.journal.push(format!("kill {attempt}"));
            }
        })
    }
}
