//! Replaces a long conversation with its instructions, a summary and its latest step.
//!
//! The summariser reads plain text, which can be shortened to fit however long the history is. The
//! latest step is carried over as text too, so no tool call can lose its result and no signed
//! thinking turns up in a conversation other than its own.

use std::sync::atomic::Ordering::Relaxed;

use crate::clip::clip;
use crate::conversation::{BYTES_PER_TOKEN, Entry, tokens_in};
use crate::image::tokens_of;
use crate::provider::{Prompt, Response, Stop};
use crate::run::Run;
use crate::{AgentError, Workbench, wording};

/// The share of the room for input that is kept free, because the latest results are estimated.
const MARGIN_PERCENT: u64 = 10;
/// Each try halves the history, for providers whose window is smaller than configured.
const MAX_SUMMARY_TRIES: u32 = 5;
const MAX_LATEST_STEP_BYTES: usize = 16 * 1024;

impl<W: Workbench> Run<'_, '_, W> {
    pub(crate) fn is_nearly_full(&self) -> bool {
        let [opening, _, ..] = self.conversation.entries.as_slice() else { return false };
        let (room, tokens) = (self.room(), self.conversation.standing.tokens);
        let margin = room / 100 * MARGIN_PERCENT;
        // Where the opening alone fills the window, compacting at every turn would gain nothing.
        let kept =
            tokens_in(self.speaker.preamble.len() + opening.json.len()) + tokens_of(self.images());
        tokens > room - margin && tokens.saturating_sub(kept) > margin
    }

    pub(crate) async fn compact(&mut self) -> Result<(), AgentError> {
        let before = self.conversation.standing.tokens;
        self.task.meter.note(format!("compacting a conversation of about {before} tokens"));
        self.record();
        let (summary, fitted_bytes) = self.summarise().await?;
        self.task.has_progressed.store(true, Relaxed);

        let entries = &self.conversation.entries;
        let latest = gists(&entries[entries.len().saturating_sub(2)..]);
        let latest = clip(&latest, MAX_LATEST_STEP_BYTES.min(fitted_bytes / 4));
        let instructions = self.conversation.instructions.iter().map(|kept| kept.text.as_str());
        let text = wording::resume(&wording::paragraphs(instructions), &summary, &latest);

        let json = self.speaker.endpoint.format.user_message(&[], &text);
        self.conversation.entries.clear();
        self.conversation.recorded_entries = 0;
        self.conversation.standing.tokens =
            tokens_in(self.speaker.preamble.len()) + tokens_of(self.images());
        self.conversation.opening.clone_from(&text);
        self.conversation.push(Entry { json, gist: text });
        Ok(())
    }

    /// The summary, and how many bytes of history the provider was willing to read.
    async fn summarise(&self) -> Result<(String, usize), AgentError> {
        let endpoint = &self.speaker.endpoint;
        let preamble = endpoint.format.preamble(wording::SUMMARISER, &[]);
        let history = gists(&self.conversation.entries);
        let mut keep_bytes = self.room() as usize / 4 * 3 * BYTES_PER_TOKEN;
        let mut tries = 1;
        loop {
            let request = wording::summarise(&clip(&history, keep_bytes));
            let json = endpoint.format.user_message(&[], &request);
            let entries = &[Entry { json, gist: String::new() }];
            match self
                .ask(&Prompt { preamble: &preamble, entries, images: &[], opening: &request })
                .await?
            {
                Response::Answer(answer) => {
                    if answer.stop == Stop::Refused || answer.text.trim().is_empty() {
                        let message = "the model gave no summary of its long conversation";
                        return Err(AgentError::Work(message.to_owned()));
                    }
                    return Ok((answer.text, keep_bytes));
                }
                Response::TooLong(said) if tries == MAX_SUMMARY_TRIES => {
                    return Err(endpoint.too_small(&said));
                }
                Response::NoImages(_) => unreachable!("the summariser is shown none"),
                Response::TooLong(_) => {
                    tries += 1;
                    keep_bytes = keep_bytes.min(history.len()) / 2;
                }
            }
        }
    }

    /// The tokens that a request may hold and still leave space for the reply.
    fn room(&self) -> u64 {
        let model = self.speaker.endpoint.model;
        model.context_tokens - model.max_output_tokens.min(model.context_tokens / 2)
    }
}

fn gists(entries: &[Entry]) -> String {
    wording::paragraphs(entries.iter().map(|entry| &entry.gist))
}
