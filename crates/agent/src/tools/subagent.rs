//! The `Agent` tool: a fresh conversation on the same workbench and the same budget.

use futures_util::future::BoxFuture;
use serde::Deserialize;

use super::{Output, Setback};
use crate::clip::clip;
use crate::conversation::{Conversation, Lasts};
use crate::meter::lock;
use crate::run::Run;
use crate::wording::results::{ToolError, UNCHECKED_REPORT};
use crate::{AgentError, Workbench, wording};

#[derive(Deserialize)]
pub(super) struct Job {
    subagent_type: String,
    prompt: String,
}

impl<W: Workbench> Run<'_, '_, W> {
    /// Boxed because the loop calls itself here, though only one level deep.
    pub(super) fn delegate(&mut self, job: Job) -> BoxFuture<'_, Result<Output, Setback>> {
        Box::pin(async move {
            let (task, name) = (self.task, job.subagent_type);
            let Some((subagent, speaker)) = task.subagents.get(name.as_str()) else {
                let known = wording::list(task.subagents.keys());
                return Err(ToolError::UnknownSubagent { name, known }.into());
            };
            self.rules.check_subagent(&name)?;

            let interrupted = lock(&task.interrupted_subagent).take();
            let mut conversation = interrupted.unwrap_or_else(|| {
                // The subagent's checkpoints will hold what the calls before this one did.
                self.record();
                let mut conversation = Conversation { is_subagent: true, ..Default::default() };
                conversation.instruct(&job.prompt, Lasts::TheTask);
                conversation
            });
            let mut run =
                Run::new(task, speaker, &mut conversation, &name, &subagent.allowed_tools);
            let report = match run.until_it_stops(job.prompt).await {
                Ok(report) => report,
                Err(AgentError::Work(reason)) => {
                    return Err(ToolError::SubagentFailed(reason).into());
                }
                // Turns are the subagent's own. Dollars and time are everyone's.
                Err(AgentError::Exhausted(_)) if task.meter.check().is_ok() => {
                    return Err(ToolError::SubagentOutOfTurns.into());
                }
                Err(error) => return Err(Setback::Fatal(error)),
            };
            let is_work = conversation.standing.has_used_a_tool;
            let caveat = if is_work || speaker.tools.is_empty() { "" } else { UNCHECKED_REPORT };
            let text = wording::paragraphs([&*clip(&report, self.output_bytes()), caveat]);
            Ok(Output { text, failed: false, is_work })
        })
    }
}
