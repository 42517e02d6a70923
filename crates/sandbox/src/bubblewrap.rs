//! The bubblewrap process: its command line, its start and its end.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::environment::{self, CA_BUNDLE, HOSTNAME, USER_ID};
use crate::host::Entry;
use crate::scratch::Scratch;
use crate::{Host, Mount, SandboxError, Spec, WORKSPACE};

const SERVER: &str = "/run/lightsout/server";
const LOG: &str = "stderr";
const MAX_COMPLAINT_BYTES: u64 = 2048;
/// Generous, because unmounting an overlay flushes the whole file system beneath it.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(120);
const DROP_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Bubblewrap {
    pid: Pid,
    /// Disconnects once the process has exited; `None` once someone has waited for that.
    running: Option<Mutex<mpsc::Receiver<io::Result<Pid>>>>,
    scratch: Scratch,
}

impl Bubblewrap {
    pub(crate) fn start(host: &Host, spec: &Spec<'_>, channel: OwnedFd) -> io::Result<Self> {
        let scratch = Scratch::create(spec.scratch)?;
        let mut command = command_line(host, spec, scratch.path())?;
        command.env_clear().stdin(channel).stdout(Stdio::null());
        command.stderr(File::create(scratch.path().join(LOG))?);
        // Ctrl-C on a terminal is for the worker to handle.
        command.process_group(0);

        // `--die-with-parent` follows the thread that spawned, so that thread stays to the end.
        let (report, running) = mpsc::channel();
        thread::Builder::new().name("bubblewrap".into()).spawn(move || {
            let spawned = command.spawn();
            drop(command);
            match spawned {
                Ok(mut child) => {
                    report.send(Ok(Pid::from_child(&child))).ok();
                    child.wait().ok();
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        let pid = running.recv().map_err(io::Error::other)??;
        Ok(Self { pid, running: Some(Mutex::new(running)), scratch })
    }

    /// What bubblewrap or the tool server wrote to stderr, if anything.
    pub(crate) fn complaint(&self) -> Option<String> {
        let mut bytes = Vec::new();
        let log = File::open(self.scratch.path().join(LOG)).ok()?;
        log.take(MAX_COMPLAINT_BYTES).read_to_end(&mut bytes).ok()?;
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// Waits for the end, which closing the channel has set off.
    pub(crate) async fn finish(mut self) -> Result<(), SandboxError> {
        let finishing = tokio::task::spawn_blocking(move || {
            if !self.wait_or_kill(CLOSE_TIMEOUT) {
                return Err(SandboxError::Unanswered(CLOSE_TIMEOUT));
            }
            Ok(crate::remove_tree(self.scratch.path())?)
        });
        finishing.await.map_err(io::Error::from)?
    }

    /// Whether bubblewrap exited by itself. It does so after the tool server, which as the first
    /// process of its namespace is gone only when the kernel has killed all the others.
    fn wait_or_kill(&mut self, timeout: Duration) -> bool {
        let running = self.running.take().and_then(|running| running.into_inner().ok());
        let overdue = running.is_some_and(|running| {
            matches!(running.recv_timeout(timeout), Err(mpsc::RecvTimeoutError::Timeout))
        });
        if overdue {
            kill_process(self.pid, Signal::KILL).ok();
        }
        !overdue
    }
}

impl Drop for Bubblewrap {
    fn drop(&mut self) {
        self.wait_or_kill(DROP_TIMEOUT);
    }
}

fn command_line(host: &Host, spec: &Spec<'_>, scratch: &Path) -> io::Result<Command> {
    let mut bwrap = Command::new(&host.bubblewrap);
    bwrap.args(["--unshare-all", "--unshare-user", "--uid", USER_ID, "--gid", USER_ID]);
    bwrap.args(["--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1"]);
    bwrap.args(["--hostname", HOSTNAME]);
    if host.can_disable_userns {
        bwrap.arg("--disable-userns");
    }
    // Root may write to /proc/sys without any capability, and `core_pattern` there is a way out.
    bwrap.args(["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]);

    let tmp = scratch.join("tmp");
    fs::create_dir(&tmp)?;
    bwrap.arg("--bind").arg(tmp).arg("/tmp").args(["--symlink", "/tmp", "/var/tmp"]);

    mount_host_files(&mut bwrap, host, scratch)?;
    for (inside, mount) in &spec.mounts {
        match mount {
            Mount::Writable(path) => bwrap.arg("--bind").arg(path),
            Mount::ReadOnly(path) => bwrap.arg("--ro-bind").arg(path),
            Mount::View(view) => bwrap.args(view.mount_options()?),
        };
        bwrap.arg(inside);
    }
    bwrap.args(["--remount-ro", "/", "--chdir", WORKSPACE, "--", SERVER]).args(&host.server.args);
    Ok(bwrap)
}

fn mount_host_files(bwrap: &mut Command, host: &Host, scratch: &Path) -> io::Result<()> {
    let empty = scratch.join("empty");
    fs::write(&empty, "")?;
    for root in &host.toolchains.roots {
        bwrap.arg("--tmpfs").arg(root);
    }
    for (path, entry) in host.exposure.entries() {
        match entry {
            Entry::Shown => bwrap.arg("--ro-bind-try").arg(path).arg(path),
            Entry::Link(target) => bwrap.arg("--symlink").arg(target).arg(path),
            Entry::Masked if path.is_dir() => bwrap.arg("--tmpfs").arg(path),
            Entry::Masked if path.exists() => bwrap.arg("--ro-bind").arg(&empty).arg(path),
            Entry::Masked => continue,
        };
    }
    for (name, content) in environment::etc_files() {
        fs::write(scratch.join(name), content)?;
        bwrap.arg("--ro-bind").arg(scratch.join(name)).arg(Path::new("/etc").join(name));
    }
    if let Some(bundle) = &host.ca_bundle {
        bwrap.arg("--ro-bind").arg(bundle).arg(CA_BUNDLE);
    }
    bwrap.arg("--ro-bind").arg(&host.server.program).arg(SERVER);
    Ok(())
}
