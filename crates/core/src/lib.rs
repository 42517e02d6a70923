//! The factory's vocabulary and every flow decision.
//!
//! Nothing here does I/O, reads a clock, awaits, or knows the name of a vendor.

mod ids;
mod model;
mod money;
pub mod output;
pub mod paths;
pub mod protocol;
pub mod role;
mod secret;
pub mod settings;
mod time;

pub use ids::{AttemptId, CommitSha, InvalidName, IssueKey, Name, TaskId};
pub use model::{Model, Price, Spend, Tokens, Wire};
pub use money::Usd;
pub use secret::{Redactor, Secret};
pub use time::{Span, Timestamp};
