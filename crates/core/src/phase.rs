//! Where an issue is in the flow. Each phase holds what it is waiting on.

use serde::{Deserialize, Serialize};

use crate::protocol::Failure;
use crate::role::Step;
use crate::{CommitSha, Escalation, Order, Timestamp};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Not handed over. Never stored.
    New,
    /// A person must say which repository is meant.
    AwaitingRepository,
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
    /// The gate is merging it, or has put it in the forge's merge queue.
    Merging {
        head: CommitSha,
        enqueued: bool,
        deadline: Timestamp,
    },
    Escalated {
        reason: Escalation,
        resume: Box<Phase>,
    },
    Cancelled {
        resume: Box<Phase>,
    },
    Merged,
    /// It was merged, and its rollout failed.
    RolledBack,

    /// The pull request was closed, or its branch deleted, without a merge.
    Closed {
        resume: Box<Phase>,
    },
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
            Self::AwaitingRepository => "awaiting_repository",
            Self::Blocked { .. } => "blocked",
            Self::Queued { .. } => "queued",
            Self::Working { order } => match order.step {
                Step::Spec => "specifying",
                Step::Implement => "implementing",
                Step::Review | Step::Triage => "reviewing",
            },
            Self::AwaitingAnswer { .. } => "awaiting_answer",
            Self::AwaitingReady => "awaiting_ready",
            Self::AwaitingCi { .. } => "awaiting_ci",
            Self::Ready { .. } => "ready",
            Self::Escalated { .. } => "escalated",
            Self::Cancelled { .. } => "cancelled",
            Self::Merging { .. } => "merging",
            Self::Merged => "merged",
            Self::RolledBack => "rolled_back",
            Self::Closed { .. } => "closed",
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

    /// The code is written, and the issue is somewhere between CI and the merge.
    pub fn is_judging_head(&self) -> bool {
        matches!(self, Self::AwaitingCi { .. } | Self::Ready { .. } | Self::Merging { .. })
            || matches!(self, Self::Escalated { reason: Escalation::CiSilent { .. }, .. })
            || self.order().is_some_and(|order| order.step == Step::Review)
    }

    /// The factory is done with it for now, so someone may want to merge it.
    pub fn faces_the_gate(&self) -> bool {
        matches!(
            self,
            Self::Ready { .. }
                | Self::Merging { .. }
                | Self::Escalated { .. }
                | Self::Cancelled { .. }
        )
    }

    /// Nothing more happens unless a person starts it again.
    pub fn is_over(&self) -> bool {
        matches!(
            self,
            Self::Cancelled { .. } | Self::Merged | Self::RolledBack | Self::Closed { .. }
        )
    }
}
