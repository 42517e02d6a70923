//! What a checkpoint is made of: lines of JSON, with a file's bytes after its line.

use std::ffi::OsString;
use std::io::{self, BufRead, Seek, Write};
use std::path::{Path, PathBuf};

use lightsout_agent::Delta;
use lightsout_core::output::Check;
use serde::{Deserialize, Serialize};
use tempfile::{SpooledTempFile, spooled_tempfile_in};

/// Goes up whenever a chain written by earlier code must not be read.
pub(super) const FORMAT: u32 = 1;
/// A larger checkpoint waits on disk.
const MAX_HELD_BYTES: usize = 256 * 1024;

#[derive(Serialize, Deserialize)]
pub(super) enum Record {
    Conversation(Box<Delta>),
    Position(Position),
    /// More of the files that the agent has named to `Write` or `Edit`.
    ByHand(Vec<PathBuf>),
    Path(OsString, Holds),
}

/// What stands at a path of the workspace.
#[derive(Serialize, Deserialize)]
pub(super) enum Holds {
    File {
        bytes: u64,
        executable: bool,
    },
    Link(OsString),
    Nothing,
    /// A file that no commit could hold either.
    TooMuch,
}

/// How far the worker has led the conversation.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) phases_done: usize,
    /// The closing text of each phase that has an `outputFile`, by that file.
    pub(crate) output_files: Vec<(String, String)>,
    /// How often work has gone back to the agent.
    pub(crate) returns: u32,
    /// The failing run that spec was last shown, and the key of the tests that made it.
    pub(crate) red_run: Option<(String, Check)>,
}

impl Record {
    pub(super) fn append_to(&self, lines: &mut Vec<u8>) {
        serde_json::to_writer(&mut *lines, self).expect("a record is plain data");
        lines.push(b'\n');
    }

    pub(super) fn read(from: &mut impl BufRead) -> io::Result<Option<Self>> {
        let mut line = Vec::new();
        from.read_until(b'\n', &mut line)?;
        Ok((!line.is_empty()).then(|| serde_json::from_slice(&line)).transpose()?)
    }
}

/// One checkpoint while it is put together.
pub(super) struct Spool(SpooledTempFile);

impl Spool {
    pub(super) fn new(folder: &Path) -> Self {
        Self(spooled_tempfile_in(MAX_HELD_BYTES, folder))
    }

    pub(super) fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    /// Adds `last`, and gives the whole to be read.
    pub(super) fn finish(mut self, last: &[u8]) -> io::Result<SpooledTempFile> {
        self.add(last)?;
        self.0.rewind()?;
        Ok(self.0)
    }
}
