//! The real worker, in real sandboxes, with a scripted model and a fake orchestrator.

mod checks;
mod commits;
mod orchestrator;
mod origin;
mod protocol;
mod review;
mod scene;
mod setup;
mod spec;
