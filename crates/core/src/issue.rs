//! Everything that the factory knows about one issue.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::output::{CheckStatus, Evidence, Finding, ReviewOutput};
use crate::protocol::{Brief, Build, Duty, Failure, Spec};
use crate::role::Step;
use crate::settings::RepoConfig;
use crate::{
    AttemptId, CommitSha, Escalation, IssueKey, Name, Order, Spend, Task, TaskId, TaskState,
    Timestamp,
};

/// Where an issue came from: a tracker's name, and that tracker's own id for it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TicketRef {
    pub tracker: String,
    pub id: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    /// Spec, a person's go-ahead, implement, review.
    #[default]
    Full,
    /// Implement and review, straight from the issue.
    Quick,
}

/// Where and how an issue is built.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// A URL, or the absolute path of a repository on this machine.
    pub repo: String,
    /// A branch, or a commit id.
    pub base: String,
    pub flow: Flow,
    /// Build as soon as no question is open, without waiting for Ready.
    pub auto_ready: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    /// The forge's own name for it.
    pub id: String,
    pub url: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Not handed over. Never stored.
    New,
    Blocked {
        order: Order,
    },
    /// Waiting for a slot, or for an outage to pass.
    Queued {
        order: Order,
        outage: Option<Outage>,
    },
    Working {
        order: Order,
    },
    AwaitingAnswer {
        questions: Vec<String>,
    },
    AwaitingReady,
    AwaitingCi {
        head: CommitSha,
        deadline: Timestamp,
    },
    /// Reviewed and approved at exactly this commit.
    Ready {
        head: CommitSha,
    },
    Escalated {
        reason: Escalation,
        resume: Box<Phase>,
    },
    Cancelled {
        resume: Box<Phase>,
    },
    Merged,
    /// The pull request was closed, or its branch deleted, without a merge.
    Closed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    pub failure: Failure,
    pub retry_at: Timestamp,
}

impl Phase {
    pub fn name(&self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Blocked { .. } => "blocked",
            Self::Queued { .. } => "queued",
            Self::Working { order } => match order.step {
                Step::Spec => "specifying",
                Step::Implement => "implementing",
                Step::Review => "reviewing",
            },
            Self::AwaitingAnswer { .. } => "awaiting_answer",
            Self::AwaitingReady => "awaiting_ready",
            Self::AwaitingCi { .. } => "awaiting_ci",
            Self::Ready { .. } => "ready",
            Self::Escalated { .. } => "escalated",
            Self::Cancelled { .. } => "cancelled",
            Self::Merged => "merged",
            Self::Closed => "closed",
        }
    }

    /// The work that is waiting or under way.
    pub fn order(&self) -> Option<&Order> {
        match self {
            Self::Blocked { order } | Self::Queued { order, .. } | Self::Working { order } => {
                Some(order)
            }
            _ => None,
        }
    }

    /// The code is written, and the issue is somewhere between CI and approval.
    pub fn is_judging_head(&self) -> bool {
        matches!(self, Self::AwaitingCi { .. } | Self::Ready { .. })
            || self.order().is_some_and(|order| order.step == Step::Review)
    }

    /// Nothing more happens unless a person starts it again.
    pub fn is_over(&self) -> bool {
        matches!(self, Self::Cancelled { .. } | Self::Merged | Self::Closed)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub head: CommitSha,
    pub output: ReviewOutput,
    /// False once the code or the instructions have moved on.
    pub current: bool,
}

/// How CI ended on a commit that went on to review.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CiResult {
    /// The repository has no CI, so the worker's checks stand alone.
    Absent,
    Passed,
    /// These jobs are red, but are red on the base too.
    Inconclusive {
        jobs: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub key: IssueKey,
    pub ticket: TicketRef,
    pub target: Target,
    pub phase: Phase,
    /// Its place in the queue for slots, so that older issues finish before newer ones start.
    pub handed_over_at: Timestamp,
    pub brief: Brief,
    /// Goes up whenever the brief changes in a way that spec should see.
    pub revision: u32,
    pub open_blockers: BTreeSet<String>,
    /// A person has said Ready.
    pub cleared_to_build: bool,
    pub failures: u32,
    pub tasks: Vec<Task>,

    /// The tip of the issue's branch.
    pub head: Option<CommitSha>,
    /// The next push replaces the branch with work from the base.
    pub afresh: bool,
    pub pull_request: Option<PullRequest>,
    pub spec: Option<Spec>,
    /// The implementer has had its one appeal to spec.
    pub tests_disputed: bool,
    pub build: Option<Build>,
    pub ci: Option<CiResult>,
    /// The red CI run on this head that was given its free rerun.
    pub rerun: Option<String>,
    /// Every role that must review, as the base branch last listed them.
    pub reviewers: Vec<Name>,
    /// The latest review by each.
    pub reviews: BTreeMap<Name, Review>,
}

impl Issue {
    /// An issue that is about to be handed over.
    pub fn new(key: IssueKey, ticket: TicketRef, target: Target) -> Self {
        Self {
            key,
            ticket,
            target,
            phase: Phase::New,
            handed_over_at: Timestamp::default(),
            brief: Brief::default(),
            revision: 1,
            open_blockers: BTreeSet::new(),
            cleared_to_build: false,
            failures: 0,
            tasks: Vec::new(),
            head: None,
            afresh: false,
            pull_request: None,
            spec: None,
            tests_disputed: false,
            build: None,
            ci: None,
            rerun: None,
            reviewers: vec![Step::Review.role()],
            reviews: BTreeMap::new(),
        }
    }

    /// What ended attempts have spent.
    pub fn spend(&self) -> Spend {
        let mut total = Spend::default();
        self.tasks.iter().for_each(|task| total += task.spend);
        total
    }

    pub fn attempt_of(&self, task: &Task) -> AttemptId {
        AttemptId {
            task: TaskId { issue: self.key.clone(), number: task.number },
            number: task.attempt,
        }
    }

    /// The task, if `attempt` is its latest and may still have a worker.
    pub fn live_task(&self, attempt: &AttemptId) -> Option<&Task> {
        self.live_tasks().find(|task| self.attempt_of(task) == *attempt)
    }

    pub fn live_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.allowance().is_some())
    }

    /// When to send [`Event::DeadlinePassed`](crate::Event::DeadlinePassed).
    pub fn deadline(&self) -> Option<Timestamp> {
        match self.phase {
            Phase::AwaitingCi { deadline, .. } => Some(deadline),
            _ => {
                self.tasks.iter().find(|task| task.is_running())?.allowance().map(|it| it.deadline)
            }
        }
    }

    /// What a person is being asked.
    pub fn questions(&self) -> Vec<String> {
        match &self.phase {
            Phase::AwaitingAnswer { questions } => questions.clone(),
            Phase::Escalated { reason, .. } => reason.questions(),
            _ => Vec::new(),
        }
    }

    /// The findings of each reviewer's latest review.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.reviews.values().flat_map(|review| &review.output.findings)
    }

    /// The worker's evidence, saying so if the branch has moved since it was gathered.
    pub fn evidence(&self) -> Option<Evidence> {
        let build = self.build.as_ref()?;
        let mut evidence = build.evidence.clone();
        if self.head.as_ref() != Some(&build.head) {
            let checked = build.head.short();
            evidence
                .warnings
                .push(format!("The checks ran on {checked}; the branch has moved since."));
        }
        Some(evidence)
    }

    /// What weakens the evidence. Every report must say these.
    pub fn caveats(&self) -> Vec<String> {
        let Some(evidence) = self.evidence() else { return Vec::new() };
        let red_on_base =
            evidence.checks.iter().filter(|check| check.status == CheckStatus::Inconclusive);
        let mut caveats: Vec<_> = red_on_base
            .map(|check| {
                format!(
                    "The check `{}` is inconclusive: it fails without this change too.",
                    check.name
                )
            })
            .collect();
        if let Some(CiResult::Inconclusive { jobs }) = &self.ci {
            caveats.push(format!("CI is inconclusive: {} red on the base too.", jobs.join(", ")));
        }
        if evidence.checks.is_empty() && self.ci != Some(CiResult::Passed) {
            caveats.push(format!(
                "Nothing was checked, so the result is inconclusive. Name checks in {}.",
                RepoConfig::PATH
            ));
        }
        if let Some(model) = self.self_reviewing_model() {
            caveats.push(format!("The reviewer and the implementer were the same model ({model}), so the review is not independent."));
        }
        caveats.extend(evidence.warnings);
        caveats
    }

    /// The model that both wrote and reviewed the change, unless another one reviewed it too.
    pub fn self_reviewing_model(&self) -> Option<&str> {
        let models = |step| {
            let done = self
                .tasks
                .iter()
                .filter(move |task| task.step == step && task.state == TaskState::Done);
            done.filter_map(|task| task.model.as_deref())
        };
        let independent = |reviewer| models(Step::Implement).all(|writer| writer != reviewer);
        if models(Step::Review).any(independent) { None } else { models(Step::Review).next_back() }
    }

    /// The pull request stays a draft until there is a build that nobody disputes.
    pub fn is_draft(&self) -> bool {
        self.build.as_ref().is_none_or(|build| !build.output.disputes.is_empty())
    }

    /// The inputs for `order`. A reviewer gets nothing that the implementer wrote but the code.
    pub fn duty(&self, order: &Order) -> Duty {
        let (spec, feedback) = (self.spec.clone(), order.feedback.clone());
        match order.step {
            Step::Spec => Duty::Spec { earlier: spec, feedback },
            Step::Implement => Duty::Implement { spec, feedback },
            Step::Review => Duty::Review {
                spec,
                evidence: self.evidence().unwrap_or_default(),
                earlier_findings: (self.reviews.get(&order.role).iter())
                    .flat_map(|review| review.output.findings.clone())
                    .collect(),
                hidden_files: self
                    .build
                    .iter()
                    .flat_map(|build| build.private_files.clone())
                    .collect(),
            },
        }
    }
}
