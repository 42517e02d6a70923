//! The factory's HTTP routes. They translate; the orchestrator decides.

mod tasks;

pub use tasks::task_routes;
