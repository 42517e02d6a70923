//! Applies one event to one issue. State, history, slots, indexes and commands commit together.

use lightsout_core::{
    Context, Decision, Event, Floor, Ignored, Instruction, Issue, IssueKey, decide,
};

use crate::Orchestrator;
use crate::ports::{Expect, PortResult, Write};
use crate::table::{Row, transact};
use crate::tables::{
    ATTEMPTS, BRIEFINGS, FLOOR, HISTORY, HistoryEntry, ISSUES, StoredIssue, THE_FLOOR, history_key,
    reindex,
};

/// The issue after an event, or the reason why the event changed nothing.
pub(crate) type Applied = Result<Issue, Ignored>;

impl Orchestrator {
    pub async fn instruct(
        &self,
        key: &IssueKey,
        instruction: Instruction,
    ) -> PortResult<Result<Issue, Ignored>> {
        self.apply(key, Event::Instructed(instruction)).await
    }

    pub(crate) async fn apply(&self, key: &IssueKey, event: Event) -> PortResult<Applied> {
        self.apply_with(key, None, |_, _| Ok(event.clone())).await
    }

    /// Like [`Self::apply`], for an event that depends on the very state that it will change, or
    /// for an issue that begins as `unseen` if the store does not have it.
    pub(crate) async fn apply_with(
        &self,
        key: &IssueKey,
        unseen: Option<&Issue>,
        event_for: impl Fn(&Issue, &Floor) -> Result<Event, Ignored>,
    ) -> PortResult<Applied> {
        let applied = transact(self.store(), || async {
            let stored = match (ISSUES.get(self.store(), key.as_str()).await?, unseen.cloned()) {
                (Some(stored), _) => stored,
                (None, Some(issue)) => Row {
                    key: key.to_string(),
                    value: StoredIssue { issue, events: 0 },
                    expect: Expect::Absent,
                },
                (None, None) => return Ok((Vec::new(), Err(Ignored::NotHandedOver))),
            };
            let floor = FLOOR.get_or_default(self.store(), THE_FLOOR).await?;
            match event_for(&stored.value.issue, &floor.value) {
                Ok(event) => self.plan(stored, floor, event).await,
                Err(ignored) => Ok((Vec::new(), Err(ignored))),
            }
        })
        .await?;
        if applied.is_ok() {
            self.changes.send_replace(());
        }
        Ok(applied)
    }

    async fn plan(
        &self,
        stored: Row<StoredIssue>,
        floor: Row<Floor>,
        event: Event,
    ) -> PortResult<(Vec<Write>, Applied)> {
        let (before, now) = (&stored.value.issue, self.now());
        let Decision { issue, commands } =
            match decide(before, event.clone(), Context { now, limits: self.limits() }) {
                Ok(decision) => decision,
                Err(ignored) => return Ok((Vec::new(), Err(ignored))),
            };
        let events = stored.value.events + 1;

        let mut writes = reindex(before, &issue);
        writes.extend(self.enqueue(&issue.key, events, commands).await?);

        let entry = HistoryEntry { at: now, event, phase: issue.phase.name().to_owned() };
        writes.push(HISTORY.put(&history_key(&issue.key, events), &entry, Expect::Anything));

        let mut next_floor = floor.value.clone();
        next_floor.track(before, &issue, now);
        if next_floor != floor.value {
            writes.push(FLOOR.put(THE_FLOOR, &next_floor, floor.expect));
        }

        for attempt in before.live_tasks().map(|task| before.attempt_of(task)) {
            if issue.live_task(&attempt).is_none() {
                writes.push(ATTEMPTS.delete(&attempt.to_string(), Expect::Anything));
                writes.push(BRIEFINGS.delete(&attempt.to_string(), Expect::Anything));
            }
        }

        let next = StoredIssue { issue, events };
        writes.push(ISSUES.put(&stored.key, &next, stored.expect));
        Ok((writes, Ok(next.issue)))
    }
}
