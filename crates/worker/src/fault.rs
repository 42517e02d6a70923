//! Why a task cannot go on. The stage is added once, where the task ends.

use std::io::{self, ErrorKind};

use lightsout_core::protocol::{Failure, FailureKind, Stage};

/// How the C library and git say it.
const FULL_DISK_SIGNS: [&str; 3] =
    ["no space left on device", "disk quota exceeded", "out of diskspace"];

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

    /// A full disk breaks whatever is running, and is then nobody's failure. Only the wording tells,
    /// because the task's own files are gone by now and have made room.
    pub(crate) fn at(self, stage: Stage) -> Failure {
        let (is_full, Self { kind, message }) = (self.is_of_full_disk(), self);
        if is_full {
            let message = format!(
                "the worker's disk is full; free some space under LIGHTSOUT_HOME ({message})"
            );
            return Failure { stage, kind: FailureKind::Outage, message };
        }
        Failure { stage, kind, message }
    }

    /// What follows a fence is a command's output, which may say anything.
    pub(crate) fn is_of_full_disk(&self) -> bool {
        matches!(self.kind, FailureKind::Work | FailureKind::Setup)
            && self.message.split("```").next().is_some_and(tells_of_full_disk)
    }
}

pub(crate) fn tells_of_full_disk(text: &str) -> bool {
    let text = text.to_lowercase();
    FULL_DISK_SIGNS.iter().any(|sign| text.contains(sign))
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
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                Self::setup(format!("{cause}; let this user write there"))
            }
            _ => Self::work(cause),
        }
    }
}
