//! Finds the files that have changed since the last checkpoint.
//!
//! A step that changed nothing costs one `lstat` for each source file in the view's own layer.
//! Nothing is read whose inode is as it was, and no dependency folder is entered.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lightsout_sandbox::Content;
use sha2::{Digest, Sha256};

use super::record::{Holds, Record, Spool};
use crate::capture::{MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES};
use crate::workspace::Workspace;

/// Two writes this close together may get the same time from the kernel.
const TICK: Duration = Duration::from_millis(25);
/// The same, on a file system that keeps whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

pub(super) struct Watch {
    workspace: Arc<Workspace>,
    /// Each path that the chain has differing from the snapshot.
    known: HashMap<PathBuf, Version>,
    /// Each file and folder that the last walk came to.
    stamps: HashMap<PathBuf, Stamp>,
    by_hand: BTreeSet<PathBuf>,
}

#[derive(Clone, PartialEq)]
struct Version {
    digest: [u8; 32],
    bytes: u64,
}

/// What can be told of a path without reading it. No command can set a change time.
#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Absent,
    /// It could change again without showing it.
    Recent,
    Settled {
        inode: u64,
        changed: SystemTime,
    },
}

impl Stamp {
    fn of(metadata: &Metadata, now: SystemTime) -> Self {
        let nanoseconds = metadata.ctime_nsec() as u32;
        let changed = SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime() as u64, nanoseconds);
        match changed + if nanoseconds == 0 { COARSE_TICK } else { TICK } < now {
            true => Self::Settled { inode: metadata.ino(), changed },
            false => Self::Recent,
        }
    }
}

impl Watch {
    pub(super) fn new(workspace: Arc<Workspace>) -> Self {
        let stamps = HashMap::from([(PathBuf::new(), Stamp::Recent)]);
        Self { workspace, known: HashMap::new(), stamps, by_hand: BTreeSet::new() }
    }

    /// Takes the workspace as it is now for what the chain has.
    pub(super) fn start(&mut self) -> io::Result<()> {
        self.scan(|_| Ok(()))
    }

    /// After an error the same changes are found again.
    pub(super) fn write_changes(&mut self, spool: &mut Spool) -> io::Result<()> {
        let now = SystemTime::now();
        let is_untouched = |(path, old): (&PathBuf, &Stamp)| {
            *old != Stamp::Recent && self.stamp(path, now) == *old
        };
        if self.workspace.by_hand.lock().len() == self.by_hand.len()
            && self.stamps.iter().all(is_untouched)
        {
            return Ok(());
        }
        self.scan(|bytes| spool.add(bytes))
    }

    fn stamp(&self, path: &Path, now: SystemTime) -> Stamp {
        let metadata = self.workspace.view.files().join(path).symlink_metadata();
        metadata.map_or(Stamp::Absent, |metadata| Stamp::of(&metadata, now))
    }

    fn scan(&mut self, mut write: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let (now, root) = (SystemTime::now(), Path::new(""));
        let mut stamps = HashMap::from([(root.to_owned(), self.stamp(root, now))]);
        let mut untouched = HashSet::new();
        let differing = self.workspace.worth_keeping(|path, is_folder| {
            let stamp = *stamps.entry(path.to_owned()).or_insert_with(|| self.stamp(path, now));
            let is_settled = !is_folder && matches!(stamp, Stamp::Settled { .. });
            !(is_settled
                && self.stamps.get(path) == Some(&stamp)
                && untouched.insert(path.to_owned()))
        })?;

        let (mut known, mut total_bytes) = (HashMap::new(), 0);
        // A path that no longer differs is back to what it was, or has ceased to be source.
        for path in differing.iter().chain(self.known.keys().filter(|it| !differing.contains(*it)))
        {
            let version = if untouched.contains(path) {
                self.known[path].clone()
            } else {
                let (line, bytes) = self.describe(path, stamps.contains_key(path))?;
                let digest = Sha256::new().chain_update(&line).chain_update(&bytes).finalize();
                let version = Version { digest: digest.into(), bytes: bytes.len() as u64 };
                if self.known.get(path) != Some(&version) {
                    write(&line).and_then(|()| write(&bytes))?;
                }
                version
            };
            if untouched.contains(path) || differing.contains(path) {
                total_bytes += version.bytes;
                known.insert(path.clone(), version);
            }
            if differing.len().max(known.len()) > MAX_FILES || total_bytes > MAX_TOTAL_BYTES {
                return Err(io::Error::other("more has changed than one commit may hold"));
            }
        }

        let by_hand = self.workspace.by_hand.lock().clone();
        let named: Vec<_> = by_hand.difference(&self.by_hand).cloned().collect();
        if !named.is_empty() {
            let mut line = Vec::new();
            Record::ByHand(named).append_to(&mut line);
            write(&line)?;
        }
        (self.known, self.stamps, self.by_hand) = (known, stamps, by_hand);
        Ok(())
    }

    /// The record of `path`, and the bytes that follow it.
    fn describe(&self, path: &Path, is_source: bool) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let content = is_source.then(|| self.workspace.view.content(path, MAX_FILE_BYTES));
        let (holds, bytes) = match content.unwrap_or(Ok(None)) {
            Ok(Some(Content::File { bytes, executable })) => {
                (Holds::File { bytes: bytes.len() as u64, executable }, bytes)
            }
            Ok(Some(Content::Link(target))) => (Holds::Link(target.into()), Vec::new()),
            Ok(None) => (Holds::Nothing, Vec::new()),
            Err(error) if error.kind() == ErrorKind::FileTooLarge => (Holds::TooMuch, Vec::new()),
            Err(error) => return Err(error),
        };
        let mut line = Vec::new();
        Record::Path(path.into(), holds).append_to(&mut line);
        Ok((line, bytes))
    }
}
