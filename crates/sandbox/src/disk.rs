//! Whether the disk beneath a folder is full, whoever filled it.

use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs::statvfs;
use rustix::io::Errno;

/// File systems start to refuse writes a little before they count no free block.
const LEAST_ROOM_BYTES: u64 = 1 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How much can still be written under `folder`. `None` if its file system does not say.
pub fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    let is_out_of_inodes = disk.f_files > 0 && disk.f_favail == 0;
    Some(if is_out_of_inodes { 0 } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
}

/// Fails as a write would, if the disk beneath `folder` is full.
pub fn require_room(folder: &Path) -> io::Result<()> {
    match free_bytes(folder) {
        Some(..LEAST_ROOM_BYTES) => Err(Errno::NOSPC.into()),
        _ => Ok(()),
    }
}

/// Returns once that disk is full.
pub(crate) async fn filled(folder: &Path) -> io::Error {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        if let Err(full) = require_room(folder) {
            return full;
        }
    }
}
