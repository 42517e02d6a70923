//! Where people file issues and read what became of them.

use std::collections::BTreeSet;

use async_trait::async_trait;
use lightsout_core::{Issue, IssueKey, Notice, Target};

use super::PortResult;

#[async_trait]
pub trait Tracker: Send + Sync {
    fn name(&self) -> &str;

    /// The issue as it stands now. Reading it whole makes the order of webhooks irrelevant.
    async fn ticket(&self, id: &str) -> PortResult<Option<Ticket>>;

    async fn show_status(&self, issue: &Issue) -> PortResult<()>;

    /// Tells people once, however often it is called with the same `notice_id`.
    async fn announce(&self, issue: &Issue, notice_id: &str, notice: &Notice) -> PortResult<()>;
}

/// An issue as its tracker has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ticket {
    pub key: IssueKey,
    pub title: String,
    pub body: String,
    pub target: Target,
    pub open_blockers: BTreeSet<String>,
}
