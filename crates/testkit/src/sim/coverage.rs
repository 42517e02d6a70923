//! Counts what the seeds have reached, so that the simulator cannot rot into testing nothing.

use std::collections::BTreeMap;
use std::fmt::{self, Arguments, Write};

use super::actors::people::DEEDS;
use super::faults::FAULTS;

/// Besides these, every fault and every deed is expected.
const EXPECTED: [(&str, &str); 5] = [
    ("merge", "Done Enqueued"),
    (
        "phase",
        "awaiting_repository blocked queued specifying implementing reviewing awaiting_answer \
         awaiting_ready awaiting_ci ready escalated cancelled merging merged rolled_back closed",
    ),
    (
        "event",
        "HandedOver Withdrawn Routed Attached Commented Edited BlockersChanged Instructed Admitted \
         Launching PushRequested Reported WorkerGone PullRequestOpened BranchSeen CiFinished \
         CiFailed Conflicted Merged Closed Reopened DeadlinePassed CommandFailed GateFacts \
         Enqueued RolloutMoved Incident",
    ),
    (
        "ignored",
        "NoChange NotHandedOver Merged Stopped NothingToRetry EmptyAnswer TooLong Held \
         StaleAttempt StaleHead Overtaken ReadOnlyRole",
    ),
    (
        "escalation",
        "BrokenSetup FailureBudgetSpent TaskExhausted IssueCapReached LongOutage TooLong CiSilent \
         Decisions Disputes",
    ),
];

#[derive(Debug, Default)]
pub struct Coverage(BTreeMap<(&'static str, String), u64>);

/// Keeps the first word that it is given, and then stops the formatting.
struct FirstWord(String);

impl Write for FirstWord {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let end = text.find([' ', '(']);
        self.0.push_str(&text[..end.unwrap_or(text.len())]);
        end.map_or(Ok(()), |_| Err(fmt::Error))
    }
}

impl Coverage {
    /// Counts the first word of `what`, which for an enum's `Debug` is the variant.
    pub(super) fn count(&mut self, kind: &'static str, what: Arguments<'_>) {
        let mut word = FirstWord(String::new());
        let _ = word.write_fmt(what);
        *self.0.entry((kind, word.0)).or_default() += 1;
    }

    pub(super) fn add(&mut self, more: &Self) {
        for (what, count) in &more.0 {
            *self.0.entry(what.clone()).or_default() += count;
        }
    }

    /// What should have been reached, and was not.
    pub fn gaps(&self) -> Vec<String> {
        let listed = EXPECTED.iter().flat_map(|(kind, names)| {
            names.split_whitespace().map(|name| (*kind, name.to_owned()))
        });
        let faults = FAULTS.iter().map(|(fault, _)| ("fault", format!("{fault:?}")));
        let deeds = DEEDS.iter().map(|deed| ("deed", deed.name.to_owned()));
        let missed = listed.chain(faults).chain(deeds).filter(|what| !self.0.contains_key(what));
        missed.map(|(kind, name)| format!("{kind} {name}")).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|((kind, name), count)| writeln!(f, "{count:10} {kind} {name}"))
    }
}
