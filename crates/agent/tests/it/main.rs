//! The real agent against the scripted model, with its tools working in a temporary folder.

mod answers;
mod compaction;
mod failures;
mod files;
mod harness;
mod images;
mod limits;
mod streams;
mod tools;
mod wire;
