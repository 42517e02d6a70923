//! What the orchestrator keeps in the store.

use lightsout_core::protocol::{Brief, Checkout, Duty};
use lightsout_core::role::Role;
use lightsout_core::settings::RepoConfig;
use lightsout_core::{Event, Floor, Issue, IssueKey, Phase, Spend, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use crate::ports::{Expect, Write};
use crate::table::Table;

/// By issue key.
pub(crate) const ISSUES: Table<StoredIssue> = Table::new("issues");
/// By issue key and sequence number.
pub(crate) const HISTORY: Table<HistoryEntry> = Table::new("history");
/// One record, under [`THE_FLOOR`].
pub(crate) const FLOOR: Table<Floor> = Table::new("floor");
pub(crate) const THE_FLOOR: &str = "floor";
/// By attempt, for as long as it is live.
pub(crate) const ATTEMPTS: Table<Attempt> = Table::new("attempts");
/// By attempt too. Apart from [`ATTEMPTS`] because every heartbeat rewrites those.
pub(crate) const BRIEFINGS: Table<Briefing> = Table::new("briefings");

/// Index: issues that want a slot, oldest first.
pub(crate) const QUEUE: Table<Listing> = Table::new("queue");
/// Index: issues with a deadline, soonest first.
pub(crate) const DEADLINES: Table<Listing> = Table::new("deadlines");
/// Index: all issues, newest first.
pub(crate) const NEWEST: Table<Listing> = Table::new("newest");

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredIssue {
    pub(crate) issue: Issue,
    /// How many events are in its history.
    pub(crate) events: u64,
}

/// An event that changed an issue. In order, they explain its state and can rebuild it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub event: Event,
    /// The phase that it led to.
    pub phase: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) secret_hash: String,
    /// Set by the first claim.
    pub(crate) token_hash: Option<String>,
    pub(crate) last_seen: Timestamp,
    pub(crate) spend: Spend,
    pub(crate) next_sequence: u64,
    pub(crate) log_bytes: usize,
}

/// An attempt's assignment without its secrets, fixed at launch.
#[derive(Serialize, Deserialize)]
pub(crate) struct Briefing {
    pub(crate) brief: Brief,
    pub(crate) duty: Duty,
    pub(crate) role: Role,
    pub(crate) config: RepoConfig,
    pub(crate) checkout: Checkout,
    pub(crate) budget: Usd,
    pub(crate) deadline: Timestamp,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) issue: IssueKey,
    pub(crate) repo: String,
    pub(crate) at: Timestamp,
}

pub(crate) fn history_key(issue: &IssueKey, number: u64) -> String {
    format!("{issue}/{number:010}")
}

/// The writes that keep every index true when an issue goes from `before` to `after`.
pub(crate) fn reindex(before: &Issue, after: &Issue) -> Vec<Write> {
    let (old, new) = (listings(before), listings(after));
    let same_place = |a: &Write, b: &Write| a.table == b.table && a.key == b.key;
    let removed = old.iter().filter(|old| !new.iter().any(|new| same_place(old, new)));
    let added = new.iter().filter(|new| !old.contains(new));
    removed.map(|old| Write { body: None, ..old.clone() }).chain(added.cloned()).collect()
}

fn listings(issue: &Issue) -> Vec<Write> {
    let listing = |table: &Table<Listing>, rank: u64, at: Timestamp| {
        // Right-aligned, so that LO-9 stays before LO-10 within one millisecond.
        let key = format!("{rank:020}/{:>24}", issue.key);
        let listing = Listing { issue: issue.key.clone(), repo: issue.target.repo.clone(), at };
        table.put(&key, &listing, Expect::Anything)
    };
    let since = issue.handed_over_at;
    let queued = matches!(issue.phase, Phase::Queued { .. });
    [
        (issue.phase != Phase::New).then(|| listing(&NEWEST, u64::MAX - since.0, since)),
        queued.then(|| listing(&QUEUE, since.0, since)),
        issue.deadline().map(|deadline| listing(&DEADLINES, deadline.0, deadline)),
    ]
    .into_iter()
    .flatten()
    .collect()
}
