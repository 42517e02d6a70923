//! A change on its way from approval to production.

use serde::{Deserialize, Serialize};

use crate::output::Risk;
use crate::{CommitSha, IssueKey, Timestamp};

/// An approved head that was left to a person. What they do with it goes in the ledger.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub head: CommitSha,
    pub class: Risk,
    /// A person has pushed since. Whether that was a correction shows once the new diff is known.
    pub touched: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landing {
    /// The pull request's head when it was merged.
    pub head: CommitSha,
    /// What the merge put on the base.
    pub commit: CommitSha,
    pub at: Timestamp,
    pub by_gate: bool,
    pub rollout: Option<Rollout>,
    /// A merge has at most one.
    pub incident: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rollout {
    /// Step 0 is waiting for the repository's turn. The rest are the deployer's.
    Running {
        step: u32,
        since: Timestamp,
        doing: String,
    },
    RollingBack {
        evidence: String,
    },
    Succeeded,
    /// `failure` is why the rollback itself did not work.
    RolledBack {
        evidence: String,
        failure: Option<String>,
    },
    /// It was not started, or nothing was heard of it.
    Unknown {
        why: String,
    },
}

/// What a deployer reports.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stride {
    /// One step is done, and this is what it showed.
    Next(String),
    Done,
    Failed(String),
    Unknown(String),
}

/// The merge that an issue exists to undo.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revert {
    pub issue: IssueKey,
    pub commit: CommitSha,
}

impl Rollout {
    pub fn is_under_way(&self) -> bool {
        matches!(self, Self::Running { .. } | Self::RollingBack { .. })
    }
}

impl Revert {
    /// The key of the issue that carries it out.
    pub fn key(&self) -> IssueKey {
        let issue: String = self.issue.as_str().chars().take(80).collect();
        format!("{issue}-revert-{}", &self.commit.short()[..7])
            .parse()
            .expect("a key, shortened, with letters added")
    }
}
