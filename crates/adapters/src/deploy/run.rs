//! One command that outlives the factory, with all that is known of it in a folder.
//!
//! Its standard input is an empty file, opened with a lock, so the kernel drops the lock when the
//! last of it dies. With no exit status, a held lock means that it runs and a free one that it must
//! be started.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::time::{Instant, sleep};

const SUPERVISE: &str = include_str!("supervise.sh");
const GROUP: &str = "group";
const OUTPUT: &str = "output";
const STATUS: &str = "status";
const LOCK: &str = "lock";
/// Gains a byte at each start, so it tells both how many there were and when the last was.
const STARTS: &str = "starts";
const STOPPED: &str = "stopped";

pub(super) const MAX_STARTS: u64 = 3;
/// How long a command gets to end after each signal.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long its last output gets to arrive, if it has left something running.
const DRAIN: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(20);

pub(super) struct Run {
    folder: PathBuf,
}

pub(super) enum Progress {
    RunningFor(Duration),
    Ended(Ending),
}

pub(super) enum Ending {
    Exited(u8),
    Stopped,
    KeptDying,
}

impl Run {
    pub(super) fn in_folder(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Starts `line` in the folder `work` unless it runs or has ended, and stops it after `timeout`.
    pub(super) async fn see_to(
        &self,
        line: &str,
        work: &Path,
        set_env: impl FnOnce(&mut Command),
        timeout: Duration,
    ) -> io::Result<Progress> {
        fs::create_dir_all(&self.folder)?;
        // The lock comes first, or a command that ended between the two would seem to have died.
        let lock = self.lock()?;
        if let Some(ending) = self.ending() {
            return Ok(Progress::Ended(ending));
        }
        let mut starts =
            File::options().create(true).append(true).open(self.folder.join(STARTS))?;
        let so_far = starts.metadata()?;
        match lock {
            Some(_) if so_far.len() >= MAX_STARTS => Ok(Progress::Ended(Ending::KeptDying)),
            Some(lock) => {
                starts.write_all(b".")?;
                self.start(line, work, set_env, lock)?;
                Ok(Progress::RunningFor(Duration::ZERO))
            }
            None => match so_far.modified()?.elapsed().unwrap_or_default() {
                time if time < timeout => Ok(Progress::RunningFor(time)),
                _ => self.stop().await.map(|()| Progress::Ended(Ending::Stopped)),
            },
        }
    }

    fn start(
        &self,
        line: &str,
        work: &Path,
        set_env: impl FnOnce(&mut Command),
        lock: File,
    ) -> io::Result<()> {
        fs::create_dir_all(work)?;
        // After a reboot, the old number is somebody else's.
        fs::write(self.folder.join(GROUP), "")?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SUPERVISE, "lightsout-deploy", line]).arg(path::absolute(work)?);
        command.current_dir(&self.folder).process_group(0);
        command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::null());
        set_env(&mut command);
        let mut child = tokio::process::Command::from(command).spawn()?;
        tokio::spawn(async move { child.wait().await });
        Ok(())
    }

    /// Ends its process group. What a finished command has left running is meant to stay.
    pub(super) async fn stop(&self) -> io::Result<()> {
        let is_over = || self.is_gone() || self.ending().is_some();
        wait_until(PATIENCE, || is_over() || self.group().is_some()).await;
        let Some(group) = self.group().filter(|_| !is_over()) else { return Ok(()) };
        for signal in [Signal::TERM, Signal::KILL] {
            // There may be nothing left to hear it.
            let _ = kill_process_group(group, signal);
            wait_until(PATIENCE, || self.is_gone()).await;
        }
        fs::write(self.folder.join(STATUS), STOPPED)
    }

    pub(super) async fn output(&self) -> String {
        wait_until(DRAIN, || self.is_gone()).await;
        String::from_utf8_lossy(&fs::read(self.folder.join(OUTPUT)).unwrap_or_default())
            .into_owned()
    }

    /// `None` while the command holds it.
    fn lock(&self) -> io::Result<Option<File>> {
        let file =
            File::options().read(true).append(true).create(true).open(self.folder.join(LOCK))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn is_gone(&self) -> bool {
        matches!(self.lock(), Ok(Some(_)))
    }

    fn ending(&self) -> Option<Ending> {
        match fs::read_to_string(self.folder.join(STATUS)).ok()?.trim() {
            STOPPED => Some(Ending::Stopped),
            status => status.parse().ok().map(Ending::Exited),
        }
    }

    fn group(&self) -> Option<Pid> {
        Pid::from_raw(fs::read_to_string(self.folder.join(GROUP)).ok()?.trim().parse().ok()?)
    }
}

async fn wait_until(patience: Duration, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + patience;
    while !condition() && Instant::now() < deadline {
        sleep(GLANCE).await;
    }
}
