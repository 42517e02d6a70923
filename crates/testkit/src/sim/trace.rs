//! The record of one run: what it reached and, when asked for, every step in words.

use std::fmt::{Arguments, Debug};
use std::sync::Mutex;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::Coverage;

pub(super) struct Trace {
    pub(super) coverage: Mutex<Coverage>,
    lines: Mutex<Vec<String>>,
    /// Words cost time, so a seed is first run without them.
    is_open: Mutex<bool>,
}

impl Trace {
    pub(super) fn new(in_words: bool) -> Self {
        Self { coverage: Mutex::default(), lines: Mutex::default(), is_open: Mutex::new(in_words) }
    }

    pub(super) fn note(&self, line: impl FnOnce() -> String) {
        if *self.is_open.lock().unwrap() {
            self.lines.lock().unwrap().push(line());
        }
    }

    pub(super) fn close(&self) {
        *self.is_open.lock().unwrap() = false;
    }

    pub(super) fn len(&self) -> usize {
        self.lines.lock().unwrap().len()
    }

    pub(super) fn truncate(&self, len: usize) {
        self.lines.lock().unwrap().truncate(len);
    }

    pub(super) fn lines(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }

    pub(super) fn reach(&self, kind: &'static str, what: Arguments<'_>) {
        self.coverage.lock().unwrap().count(kind, what);
    }
}

/// An event that changes nothing leaves no mark in the store, only a line in the log.
impl Subscriber for Trace {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.fields().field("ignored").is_some()
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "ignored" {
                self.reach("ignored", format_args!("{value:?}"));
            }
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
