//! Handles on files in a tree that hostile code wrote, and may still be writing.
//!
//! A [`Node`] pins one inode, so what was checked is what gets read: swapping a link or a FIFO in
//! at its name changes nothing.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, getxattr, openat, readlinkat};
use rustix::io::Errno;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Link,
    Folder,
    /// A FIFO, a socket, or the device with which an overlay marks a deletion.
    Special,
}

pub(crate) struct Node {
    handle: File,
    pub(super) metadata: Metadata,
}

impl Node {
    pub(crate) fn at(path: &Path) -> io::Result<Option<Self>> {
        Self::pin(CWD, path)
    }

    pub(crate) fn child(&self, name: &OsStr) -> io::Result<Option<Self>> {
        self.grant_owner(0o500);
        Self::pin(&self.handle, name.as_ref())
    }

    fn pin(folder: impl AsFd, path: &Path) -> io::Result<Option<Self>> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = match openat(folder, path, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
            opened => File::from(opened?),
        };
        Ok(Some(Self { metadata: handle.metadata()?, handle }))
    }

    pub(crate) fn kind(&self) -> Kind {
        match self.metadata.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_symlink() => Kind::Link,
            kind if kind.is_dir() => Kind::Folder,
            _ => Kind::Special,
        }
    }

    /// A path that leads to this very inode for as long as the node lives.
    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }

    /// Undoes a `chmod` that locked the owner out. If that fails, the access that follows says so.
    pub(crate) fn grant_owner(&self, bits: u32) {
        let mode = self.metadata.mode();
        if mode & bits != bits && matches!(self.kind(), Kind::File | Kind::Folder) {
            let current = self.handle.metadata().map_or(mode, |metadata| metadata.mode());
            fs::set_permissions(self.path(), Permissions::from_mode(current | bits)).ok();
        }
    }

    pub(crate) fn names(&self) -> io::Result<Vec<OsString>> {
        self.grant_owner(0o500);
        fs::read_dir(self.path())?.map(|entry| Ok(entry?.file_name())).collect()
    }

    pub(super) fn open(&self) -> io::Result<File> {
        self.grant_owner(0o400);
        File::open(self.path())
    }

    pub(super) fn link_target(&self) -> io::Result<OsString> {
        Ok(OsString::from_vec(readlinkat(&self.handle, "", Vec::new())?.into_bytes()))
    }

    pub(super) fn is_executable(&self) -> bool {
        self.metadata.mode() & 0o100 != 0
    }

    /// Whether this folder of an upper layer hides the one beneath it. Bubblewrap mounts with
    /// `userxattr`, which also rules out `trusted.*` marks, redirects and metadata-only copies.
    pub(super) fn is_opaque(&self) -> io::Result<bool> {
        self.grant_owner(0o500);
        let mut value = [0];
        match getxattr(self.path(), "user.overlay.opaque", &mut value) {
            Ok(_) => Ok(value == *b"y"),
            Err(Errno::NODATA) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
