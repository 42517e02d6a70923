//! Handing a conversation out piece by piece as it grows, and putting it together again.
//!
//! A delta is always taken within an exchange, so going on means making the same call again.

use std::mem::take;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::conversation::{Conversation, Entry, Instruction, Standing};
use crate::run::Run;
use crate::{AgentError, Workbench};

/// A command that has run this long may go on for minutes.
const LONG_COMMAND: Duration = Duration::from_secs(1);

pub type Waiting<'k> = Pin<Box<dyn Future<Output = ()> + Send + 'k>>;

/// Makes checkpoints of a conversation. If it cannot, the work goes on without them.
pub trait Keeper: Sync {
    /// Adds to the next checkpoint.
    fn record(&self, delta: Delta);
    /// Takes a checkpoint of what was recorded and of the files. Returns once they may change again.
    fn save(&self) -> Waiting<'_>;
    /// Takes one that leaves the files as the last one had them. It may be dropped unfinished.
    fn save_without_files(&self) -> Waiting<'_>;
    /// Returns once every checkpoint is safe, and so is the record of what they cost.
    fn settle(&self) -> Waiting<'_>;
}

/// How one conversation differs from what it was at its last delta.
#[derive(Serialize, Deserialize)]
pub struct Delta {
    is_subagent: bool,
    /// How many of the earlier entries stand before the new ones.
    kept: usize,
    entries: Vec<Entry>,
    opening: Option<String>,
    instructions: Option<Vec<Instruction>>,
    standing: Standing,
}

/// What a series of deltas adds up to.
#[derive(Default)]
pub struct Memory {
    pub(crate) main: Conversation,
    /// The one that `main` is waiting for.
    pub(crate) subagent: Option<Conversation>,
}

impl Memory {
    pub fn apply(&mut self, delta: Delta) {
        let conversation = if delta.is_subagent {
            self.subagent.get_or_insert_default()
        } else {
            self.subagent = None;
            &mut self.main
        };
        conversation.entries.truncate(delta.kept);
        conversation.entries.extend(delta.entries);
        conversation.recorded_entries = conversation.entries.len();
        if let Some(opening) = delta.opening {
            conversation.opening = opening;
        }
        if let Some(instructions) = delta.instructions {
            conversation.instructions = instructions;
        }
        conversation.standing = delta.standing;
        conversation.is_subagent = delta.is_subagent;
        conversation.is_interrupted = true;
    }
}

impl Conversation {
    fn take_delta(&mut self) -> Delta {
        let kept = std::mem::replace(&mut self.recorded_entries, self.entries.len());
        Delta {
            is_subagent: self.is_subagent,
            kept,
            entries: self.entries[kept..].to_vec(),
            opening: (kept == 0).then(|| self.opening.clone()),
            instructions: take(&mut self.has_new_instructions).then(|| self.instructions.clone()),
            standing: self.standing.clone(),
        }
    }
}

impl<W: Workbench> Run<'_, '_, W> {
    /// Does nothing until this agent has got somewhere, since a checkpoint is taken as proof of that.
    pub(crate) fn record(&mut self) {
        if let Some(keeper) = self.task.keeper.filter(|_| self.task.has_progressed.load(Relaxed)) {
            keeper.record(self.conversation.take_delta());
        }
    }

    /// Takes a checkpoint while the model thinks. The one before must be safe first, so a kill
    /// repeats two requests at most, and an agent that nobody hears stops spending.
    pub(crate) async fn checkpointed<T>(
        &self,
        request: impl Future<Output = Result<T, AgentError>>,
    ) -> Result<T, AgentError> {
        let Some(keeper) = self.task.keeper else { return request.await };
        self.settle(keeper).await;
        let (response, ()) = join(request, keeper.save()).await;
        if let Err(AgentError::Outage(_)) = response {
            self.settle(keeper).await;
        }
        response
    }

    /// Makes an answer safe before the caller spends time on it.
    pub(crate) async fn secure(&self) {
        if let Some(keeper) = self.task.keeper {
            keeper.save().await;
            self.settle(keeper).await;
        }
    }

    /// Saves the reply that asked for `command`, if that takes long. The files stay as they were
    /// before the reply, so after a kill its calls can simply run again.
    pub(crate) async fn securing_the_reply<T>(&self, command: impl Future<Output = T>) -> T {
        let mut command = pin!(command);
        let Some(keeper) = self.task.keeper else { return command.await };
        let saving = async {
            sleep(LONG_COMMAND).await;
            keeper.save_without_files().await;
        };
        tokio::select! {
            output = &mut command => output,
            () = saving => command.await,
        }
    }

    async fn settle(&self, keeper: &dyn Keeper) {
        let start = Instant::now();
        keeper.settle().await;
        self.task.meter.allow_for(start.elapsed());
    }
}
