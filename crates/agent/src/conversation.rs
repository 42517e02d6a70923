//! A conversation's whole state, as plain data.

use std::collections::BTreeSet;

use lightsout_core::Name;
use serde::{Deserialize, Serialize};

/// Code and JSON run to between three and four bytes a token, so this errs towards too many.
pub(crate) const BYTES_PER_TOKEN: usize = 3;

pub(crate) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Conversation {
    /// Our entries and the model's in turn, ours first. Only compaction does more than append.
    pub(crate) entries: Vec<Entry>,
    /// The text of the first entry, which is encoded anew wherever images go with it.
    pub(crate) opening: String,
    pub(crate) images_dropped: bool,
    /// The provider's count for the entries that it has seen, and an estimate for the rest.
    pub(crate) tokens: u64,
    /// The caller's messages that outlast a compaction word for word, oldest first.
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) phase: Option<Name>,
    pub(crate) turns: u32,
    pub(crate) has_used_a_tool: bool,
    pub(crate) knows_the_schema: bool,
    pub(crate) warned_of: BTreeSet<Limit>,
    pub(crate) forgiven: BTreeSet<Slip>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// As it goes on the wire. Encoding it once keeps long conversations cheap and cacheable.
    pub(crate) json: String,
    /// As plain text with the long parts shortened, for whoever summarises it.
    pub(crate) gist: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Instruction {
    pub(crate) text: String,
    pub(crate) lasts: Lasts,
}

/// How long an instruction stays in force, shortest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Lasts {
    UntilTheNext,
    ThePhase,
    TheTask,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Limit {
    Turns,
    Dollars,
    Time,
}

/// A lapse that goes back to the model once in a conversation, and ends it the next time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Slip {
    EmptyReply,
    NoToolUsed,
}

impl Conversation {
    pub(crate) fn push(&mut self, entry: Entry) {
        self.tokens = self.tokens.saturating_add(tokens_in(entry.json.len()));
        self.entries.push(entry);
    }

    /// Records an instruction in place of those that last no longer than it does.
    pub(crate) fn instruct(&mut self, text: &str, lasts: Lasts) {
        self.instructions.retain(|earlier| earlier.lasts > lasts.min(Lasts::ThePhase));
        self.instructions.push(Instruction { text: text.to_owned(), lasts });
    }

    /// Records an instruction and keeps the others.
    pub(crate) fn instruct_besides(&mut self, text: &str, lasts: Lasts) {
        self.instructions.push(Instruction { text: text.to_owned(), lasts });
    }
}
