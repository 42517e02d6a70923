//! The worker's folders: throwaway ones, and a cache that several workers share.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf, absolute};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use lightsout_sandbox::remove_tree;
use serde::Serialize;
use sha2::{Digest, Sha256};

/// In each cache entry. Users hold a shared lock on it, and its time says when the last one came.
const IN_USE: &str = "in-use";
const LOCK_POLL: Duration = Duration::from_millis(50);

/// A private folder that is removed on drop.
pub(crate) struct Scratch {
    path: PathBuf,
    children: AtomicU32,
}

impl Scratch {
    /// Replaces whatever a killed worker left at `path`.
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        let path = absolute(path)?;
        remove_tree(&path)?;
        create_private(&path)?;
        Ok(Self { path, children: AtomicU32::new(0) })
    }

    pub(crate) fn child(&self, purpose: &str) -> io::Result<Self> {
        let number = self.children.fetch_add(1, Ordering::Relaxed);
        Self::new(&self.path.join(format!("{purpose}-{number}")))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // The launcher, or the next user of this path, removes what is left.
        let _ = remove_tree(&self.path);
    }
}

pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A name that changes whenever any part of `content` does.
pub(crate) fn key_of(content: &impl Serialize) -> String {
    let json = serde_json::to_vec(content).expect("a key is plain data");
    hex::encode(&Sha256::digest(json)[..12])
}

/// A folder of cache entries, of which the most recently used few are kept.
pub(crate) struct Shelf {
    path: PathBuf,
    keep: usize,
}

/// A cache entry, which nobody removes while this is held.
pub(crate) struct Held {
    path: PathBuf,
    _in_use: File,
}

impl Held {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

/// The right to add to a shelf or change its entries, which one worker has at a time.
pub(crate) struct Turn<'a> {
    shelf: &'a Shelf,
    _lock: File,
}

impl Shelf {
    pub(crate) fn new(path: &Path, keep: usize) -> io::Result<Self> {
        create_private(path)?;
        Ok(Self { path: absolute(path)?, keep })
    }

    pub(crate) fn find(&self, key: &str) -> io::Result<Option<Held>> {
        let path = self.path.join(key);
        let in_use = match File::options().write(true).open(path.join(IN_USE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        // It may have been evicted between the opening and the lock.
        let opened = in_use.metadata()?.ino();
        let still_there = || fs::metadata(path.join(IN_USE)).is_ok_and(|now| now.ino() == opened);
        if !is_locked(in_use.try_lock_shared())? || !still_there() {
            return Ok(None);
        }
        in_use.set_modified(SystemTime::now())?;
        Ok(Some(Held { path, _in_use: in_use }))
    }

    pub(crate) async fn take_turn(&self) -> io::Result<Turn<'_>> {
        let lock = File::create(self.path.join(".lock"))?;
        // Polled, because a thread blocked on the lock would outlive a stopped task.
        while !is_locked(lock.try_lock())? {
            tokio::time::sleep(LOCK_POLL).await;
        }
        Ok(Turn { shelf: self, _lock: lock })
    }
}

impl Turn<'_> {
    /// An empty folder in which to build an entry.
    pub(crate) fn draft(&self) -> io::Result<Scratch> {
        Scratch::new(&self.shelf.path.join(".draft"))
    }

    /// Makes the draft an entry in one step, so that nobody ever finds half of one.
    pub(crate) fn seal(&self, draft: &Scratch, key: &str) -> io::Result<Held> {
        let in_use = File::create(draft.path().join(IN_USE))?;
        in_use.lock_shared()?;
        in_use.set_modified(SystemTime::now())?;
        let path = self.shelf.path.join(key);
        remove_tree(&path)?;
        fs::rename(draft.path(), &path)?;
        self.evict()?;
        Ok(Held { path, _in_use: in_use })
    }

    fn evict(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.shelf.path)? {
            let path = entry?.path();
            if let Ok(in_use) = File::options().write(true).open(path.join(IN_USE)) {
                entries.push((in_use.metadata()?.modified()?, path, in_use));
            }
        }
        entries.sort_by_key(|(last_used, ..)| std::cmp::Reverse(*last_used));
        for (_, path, in_use) in entries.into_iter().skip(self.shelf.keep) {
            if is_locked(in_use.try_lock())? {
                let bin = Scratch::new(&self.shelf.path.join(".bin"))?;
                fs::rename(path, bin.path().join("entry"))?;
            }
        }
        Ok(())
    }
}

fn is_locked(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn old_entries_go_unless_they_are_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let shelf = Shelf::new(folder.path(), 2).unwrap();
        let turn = shelf.take_turn().await.unwrap();
        let add = |key| turn.seal(&turn.draft().unwrap(), key).unwrap();

        let _busy = add("oldest");
        // Unlocked by hand: another test's child process may briefly share the descriptor.
        for key in ["old", "recent", "newest"] {
            add(key)._in_use.unlock().unwrap();
        }

        let kept = ["oldest", "old", "recent", "newest"].map(|key| shelf.find(key).unwrap());
        assert_eq!(kept.map(|entry| entry.is_some()), [true, false, true, true]);
    }
}
