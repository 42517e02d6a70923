//! The three kinds of task, and the conversation with a model that each is built around.

mod conversation;
mod implement;
mod review;
mod spec;

use lightsout_core::protocol::{Duty, Outcome};

use crate::fault::Result;
use crate::snapshot::Snapshot;
use crate::task::Task;

/// How often work goes back to the agent within one task.
const MAX_RETURNS: u32 = 3;

pub(crate) async fn perform(task: &Task<'_>) -> Result<Outcome> {
    let snapshot = &Snapshot::obtain(task).await?;
    match &task.assignment.duty {
        Duty::Spec { earlier, feedback } => {
            spec::perform(task, snapshot, earlier.as_ref(), feedback).await
        }
        Duty::Implement { spec, feedback } => {
            implement::perform(task, snapshot, spec.as_ref(), feedback).await
        }
        Duty::Review { spec, evidence, earlier_findings, hidden_files } => {
            let inputs = review::Inputs { spec: spec.as_ref(), evidence, earlier_findings };
            review::perform(task, snapshot, &inputs, hidden_files).await
        }
    }
}
