//! The inbox and the outbox: stored work that is leased, retried, and in the end done or dead.
//!
//! An issue's commands run in order within a lane. Lanes are independent, so that a tracker that
//! is down delays neither a stop nor the next task.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::join_all;
use lightsout_core::{Command, IssueKey, TicketRef, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ports::{Commit, Expect, PortError, PortResult, Write};
use crate::table::{Row, Table, transact};
use crate::{Orchestrator, Scope};

/// The waits after each failure. One failure more makes a dead letter.
const RETRY_WAIT_SECONDS: [u64; 4] = [2, 10, 90, 900];
const WORK_TIMEOUT: Duration = Duration::from_secs(90);
/// Longer than any work may take, so that only a dead orchestrator loses its lease.
const LEASE: Duration = Duration::from_secs(120);
/// How many queues of one lane a step works on, all at once.
const BATCH: usize = 8;
const PAGE: usize = 128;

/// Something changed outside. A signal says where to look, never what will be found there, so
/// duplicates and reordering are harmless.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Ticket(TicketRef),
    PullRequest(IssueKey),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Signal(Signal),
    /// `id` is unique to this command, and stays the same however often it runs.
    Command {
        issue: IssueKey,
        id: String,
        command: Command,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Inbox,
    Start,
    Stop,
    Tracker,
    Forge,
}

/// The work for one subject in one lane. Only the front is ever running.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Queue {
    work: VecDeque<Work>,
    /// When the front may next run: after a wait, or once its holder's lease has run out.
    due: Timestamp,
    holder: Option<String>,
    failures: usize,
}

impl Signal {
    pub(crate) fn subject(&self) -> String {
        match self {
            Self::Ticket(ticket) => format!("ticket/{}/{}", ticket.tracker, ticket.id),
            Self::PullRequest(issue) => format!("pull/{issue}"),
        }
    }

    /// Overwrites any earlier signal about the same thing, unread, which keeps receiving cheap.
    pub(crate) fn write(self) -> Write {
        let subject = self.subject();
        let queue = Queue { work: [Work::Signal(self)].into(), ..Queue::default() };
        Lane::Inbox.table().put(&subject, &queue, Expect::Anything)
    }
}

impl Work {
    fn repeats(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Command { command: a, .. }, Self::Command { command: b, .. })
            if a == b && !matches!(a, Command::Announce(_)))
    }
}

impl Lane {
    pub const ALL: [Self; 5] = [Self::Inbox, Self::Start, Self::Stop, Self::Tracker, Self::Forge];

    pub(crate) fn of(command: &Command) -> Self {
        match command {
            Command::StartTask(_) => Self::Start,
            Command::StopTask(_) => Self::Stop,
            Command::ShowStatus | Command::Announce(_) => Self::Tracker,
            Command::PublishPullRequest | Command::CheckPullRequest | Command::RerunCi { .. } => {
                Self::Forge
            }
        }
    }

    fn table(self) -> Table<Queue> {
        Table::new(match self {
            Self::Inbox => "inbox",
            Self::Start => "outbox_start",
            Self::Stop => "outbox_stop",
            Self::Tracker => "outbox_tracker",
            Self::Forge => "outbox_forge",
        })
    }
}

impl Orchestrator {
    /// Stores signals durably. Once this returns, their sender can be told that they arrived.
    pub async fn receive(&self, signals: Vec<Signal>) -> PortResult<()> {
        let writes: Vec<_> = signals.into_iter().map(Signal::write).collect();
        transact(self.store(), || async { Ok((writes.clone(), ())) }).await?;
        self.changes.send_replace(());
        Ok(())
    }

    /// The writes that put the commands of an issue's `event`th event in the outbox.
    pub(crate) async fn enqueue(
        &self,
        issue: &IssueKey,
        event: u64,
        commands: Vec<Command>,
    ) -> PortResult<Vec<Write>> {
        let mut writes = Vec::new();
        for lane in Lane::ALL {
            let work = commands.iter().enumerate().filter(|(_, command)| Lane::of(command) == lane);
            let work: Vec<_> = work
                .map(|(index, command)| Work::Command {
                    issue: issue.clone(),
                    id: format!("{issue}-{event}-{index}"),
                    command: command.clone(),
                })
                .collect();
            if !work.is_empty() {
                writes.push(self.append(lane, issue, work).await?);
            }
        }
        Ok(writes)
    }

    pub(crate) async fn append(
        &self,
        lane: Lane,
        issue: &IssueKey,
        work: Vec<Work>,
    ) -> PortResult<Write> {
        let mut row = lane.table().get_or_default(self.store(), issue.as_str()).await?;
        for new in work {
            // These commands act on the latest state, so one run at the end does for all of them.
            let mut waiting = row.value.work.split_off(row.value.work.len().min(1));
            waiting.retain(|earlier| !earlier.repeats(&new));
            row.value.work.extend(waiting.into_iter().chain([new]));
        }
        Ok(lane.table().put(&row.key, &row.value, row.expect))
    }

    /// Runs one batch of a lane's due work. Returns when the lane next needs to run.
    pub async fn work_lane(&self, lane: Lane, scope: &Scope) -> PortResult<Option<Timestamp>> {
        let now = self.now();
        let is_due =
            |queue: &Queue| queue.due <= now || queue.holder.as_ref() == Some(&self.settings.name);
        let (mut due, mut next_due, mut after) = (Vec::new(), None, Some(String::new()));
        while let Some(cursor) = after.take().filter(|_| due.len() < BATCH) {
            let page = self.queues(lane, scope, &cursor).await?;
            after = page.get(PAGE - 1).map(|last| last.key.clone());
            let (ready, waiting): (Vec<_>, Vec<_>) =
                page.into_iter().partition(|row| is_due(&row.value));
            due.extend(ready);
            next_due = waiting.iter().map(|row| row.value.due).chain(next_due).min();
        }
        if due.is_empty() {
            return Ok(next_due);
        }
        let runs = due.into_iter().take(BATCH).map(|queue| self.run_front(lane, queue));
        join_all(runs).await.into_iter().collect::<PortResult<()>>()?;
        Ok(Some(now))
    }

    async fn queues(&self, lane: Lane, scope: &Scope, after: &str) -> PortResult<Vec<Row<Queue>>> {
        let subjects = match (scope, lane) {
            (Scope::All, _) => return lane.table().list(self.store(), "", after, PAGE).await,
            (Scope::Issue(key, ticket), Lane::Inbox) => {
                vec![
                    Signal::Ticket(ticket.clone()).subject(),
                    Signal::PullRequest(key.clone()).subject(),
                ]
            }
            (Scope::Issue(key, _), _) => vec![key.to_string()],
        };
        let mut queues = Vec::new();
        for subject in subjects {
            queues.extend(lane.table().get(self.store(), &subject).await?);
        }
        Ok(queues)
    }

    async fn run_front(&self, lane: Lane, mut row: Row<Queue>) -> PortResult<()> {
        let Some(work) = row.value.work.front().cloned() else { return Ok(()) };
        (row.value.holder, row.value.due) = (Some(self.settings.name.clone()), self.now() + LEASE);
        if self.store().commit(vec![lane.table().put(&row.key, &row.value, row.expect)]).await?
            == Commit::Conflict
        {
            return Ok(());
        }

        let timed_out =
            |_| Err(PortError::Unavailable(format!("no answer in {} s", WORK_TIMEOUT.as_secs())));
        let result =
            tokio::time::timeout(WORK_TIMEOUT, self.perform(&work)).await.unwrap_or_else(timed_out);
        let failures = row.value.failures;
        let verdict = match result {
            Ok(()) => Verdict::Done,
            Err(PortError::Throttled(wait)) => Verdict::Again { wait, failures },
            Err(PortError::Unavailable(cause)) if failures < RETRY_WAIT_SECONDS.len() => {
                tracing::warn!(subject = row.key, %cause, "will try again");
                Verdict::Again {
                    wait: Duration::from_secs(RETRY_WAIT_SECONDS[failures]),
                    failures: failures + 1,
                }
            }
            Err(error) => Verdict::Dead(self.give_up(&work, error.to_string()).await?),
        };
        transact(self.store(), || async {
            Ok((self.record(lane, &row.key, &work, &verdict).await?, ()))
        })
        .await?;
        self.changes.send_replace(());
        Ok(())
    }

    async fn record(
        &self,
        lane: Lane,
        subject: &str,
        work: &Work,
        verdict: &Verdict,
    ) -> PortResult<Vec<Write>> {
        let Row { value: mut queue, expect, .. } =
            lane.table().get_or_default(self.store(), subject).await?;
        if queue.holder.as_ref() != Some(&self.settings.name) || queue.work.front() != Some(work) {
            return Ok(match work {
                // A newer signal is already dealt with, and our older reading may have undone that.
                Work::Signal(signal) if expect == Expect::Absent => vec![signal.clone().write()],
                Work::Signal(_) | Work::Command { .. } => Vec::new(),
            });
        }

        let mut writes = Vec::new();
        queue.holder = None;
        if let Verdict::Again { wait, failures } = verdict {
            (queue.due, queue.failures) = (self.now() + *wait, *failures);
        } else {
            queue.work.pop_front();
            (queue.due, queue.failures) = (Timestamp::default(), 0);
        }
        if let Verdict::Dead(letter) = verdict {
            writes.push(letter.clone());
        }
        writes.push(if queue.work.is_empty() {
            lane.table().delete(subject, expect)
        } else {
            lane.table().put(subject, &queue, expect)
        });
        Ok(writes)
    }

    async fn perform(&self, work: &Work) -> PortResult<()> {
        let (key, id, command) = match work {
            Work::Signal(Signal::Ticket(ticket)) => return self.sync_ticket(ticket).await,
            Work::Signal(Signal::PullRequest(key)) => return self.sync_pull_request(key).await,
            Work::Command { issue, id, command } => (issue, id, command),
        };
        let Some(issue) = self.issue(key).await? else { return Ok(()) };
        match command {
            Command::StartTask(attempt) => self.start_task(&issue, attempt).await,
            Command::StopTask(attempt) => self.dismiss(attempt).await,
            Command::PublishPullRequest => self.publish(&issue).await,
            Command::CheckPullRequest => self.sync_pull_request(key).await,
            Command::RerunCi { head, run } => {
                self.forge(&issue.target.repo)?.rerun_ci(&issue, head, run).await
            }
            Command::ShowStatus => self.tracker(&issue.ticket.tracker)?.show_status(&issue).await,
            Command::Announce(notice) => {
                self.tracker(&issue.ticket.tracker)?.announce(&issue, id, notice).await
            }
        }
    }
}

enum Verdict {
    Done,
    Again {
        wait: Duration,
        failures: usize,
    },
    /// With the write that files its dead letter.
    Dead(Write),
}
