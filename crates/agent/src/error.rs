//! The ways a conversation can fail, sorted by what should happen next.

use lightsout_core::protocol::{Failure, FailureKind, Stage};

use crate::BrokenWorkbench;

/// Each message names the cause and, where a person can act, the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AgentError {
    /// A key, a model or a role is set up wrongly.
    #[error("{0}")]
    Setup(String),
    /// The provider stayed down or throttled through every retry.
    #[error("{0}")]
    Outage(String),
    /// Turns, dollars or time ran out.
    #[error("{0}")]
    Exhausted(String),
    /// The model gave nothing that can be used.
    #[error("{0}")]
    Work(String),
    #[error(transparent)]
    Workbench(#[from] BrokenWorkbench),
}

impl From<AgentError> for Failure {
    fn from(error: AgentError) -> Self {
        let (stage, kind) = match error {
            AgentError::Setup(_) => (Stage::Agent, FailureKind::Setup),
            AgentError::Outage(_) => (Stage::Agent, FailureKind::Outage),
            AgentError::Exhausted(_) => (Stage::Agent, FailureKind::Exhausted),
            AgentError::Work(_) => (Stage::Agent, FailureKind::Work),
            AgentError::Workbench(_) => (Stage::Sandbox, FailureKind::Work),
        };
        Self { stage, kind, message: error.to_string() }
    }
}
