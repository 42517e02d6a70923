//! One folder per outside system, each implementing ports of the orchestrator.

pub mod local;
pub mod process;
pub mod sqlite;
