//! Why a task cannot go on. The stage is added once, where the task ends.

use std::io::{self, ErrorKind};

use lightsout_core::protocol::{Failure, FailureKind, Stage};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    pub(crate) kind: FailureKind,
    pub(crate) message: String,
}

impl Fault {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn work(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Work, message)
    }

    pub(crate) fn setup(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Setup, message)
    }

    pub(crate) fn at(self, stage: Stage) -> Failure {
        Failure { stage, kind: self.kind, message: self.message }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind, failure.message)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        let cause = format!("cannot use the worker's cache or scratch folder: {error}");
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                Self::setup(format!("{cause}; free some space there"))
            }
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                Self::setup(format!("{cause}; let this user write there"))
            }
            _ => Self::work(cause),
        }
    }
}
