//! What takes a merged change to production, and back.

use std::time::Duration;

use async_trait::async_trait;
use lightsout_core::landing::Stride;
use lightsout_core::{CommitSha, Issue, Target, Timestamp};

use super::PortResult;

/// Both calls return at once, and are made again until they have an answer, across restarts too.
#[async_trait]
pub trait Deployer: Send + Sync {
    fn serves(&self, target: &Target) -> bool;

    /// Starts the step if it has not been started. A step that takes too long must end by itself.
    async fn advance(&self, step: &DeployStep<'_>) -> PortResult<Deploying>;

    /// Ends whatever step is under way and undoes the rollout. The answer is `Done` or `Failed`.
    async fn roll_back(&self, issue: &Issue, commit: &CommitSha) -> PortResult<Deploying>;
}

pub struct DeployStep<'a> {
    pub issue: &'a Issue,
    /// What the merge put on the base.
    pub commit: &'a CommitSha,
    /// Counts from 0, and goes up after each [`Stride::Next`].
    pub number: u32,
    /// When the step before this one ended.
    pub since: Timestamp,
    pub now: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Deploying {
    AskAgainIn(Duration),
    Answered(Stride),
}
