//! The factory's vocabulary and every flow decision.
//!
//! Nothing here does I/O, reads a clock, awaits, or knows the name of a vendor.

mod escalation;
mod event;
mod floor;
mod flow;
mod ids;
mod issue;
mod limits;
mod model;
mod money;
pub mod output;
pub mod paths;
pub mod protocol;
pub mod role;
mod secret;
pub mod settings;
mod task;
mod time;

pub use escalation::Escalation;
pub use event::{Command, Departure, Event, Ignored, Instruction, Notice, RedRun};
pub use floor::{Floor, Hold, Slot};
pub use flow::{Context, Decision, decide};
pub use ids::{AttemptId, CommitSha, InvalidName, IssueKey, Name, TaskId};
pub use issue::{CiResult, Flow, Issue, Outage, Phase, PullRequest, Review, Target, TicketRef};
pub use limits::{Limits, MAX_BRIEF_BYTES};
pub use model::{Model, Price, Spend, Tokens, Wire};
pub use money::Usd;
pub use secret::{Redactor, Secret};
pub use task::{Allowance, Order, Task, TaskState};
pub use time::{Span, Timestamp};
