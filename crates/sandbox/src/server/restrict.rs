//! What the kernel itself refuses to the tool server and to everything that it starts.
//!
//! There is no limit on address space or file length: runtimes reserve far more of both than they
//! use.

use std::{env, fs, io};

use nix::libc;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use crate::Limits;

/// Calls that reach past namespaces or are a common way into the kernel, and that no build needs.
const REFUSED_CALLS: [libc::c_long; 10] = [
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_io_uring_setup,
    libc::SYS_syslog,
];
/// On x86-64, each call has a second number with this bit set.
const X32: libc::c_long = 0x4000_0000;

/// Leaves the watchdog room to act first, since it can say why, and the server room for threads.
const SPARE_PROCESSES: u64 = 256;
/// Earlier kernels count a user's processes across the whole machine, not by user namespace.
const FIRST_KERNEL_TO_COUNT_APART: [u32; 2] = [5, 14];

pub(super) fn apply(limits: Limits) -> io::Result<()> {
    lower(Resource::Core, 0)?;
    if kernel_version()?.as_slice() >= FIRST_KERNEL_TO_COUNT_APART.as_slice() {
        // This does not bind the host's root.
        lower(Resource::Nproc, limits.processes.saturating_add(SPARE_PROCESSES))?;
    }
    seccompiler::apply_filter(&filter().map_err(io::Error::other)?).map_err(io::Error::other)
}

fn lower(resource: Resource, to: u64) -> io::Result<()> {
    let limit = Some(to.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

fn kernel_version() -> io::Result<Vec<u32>> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(release.split(['.', '-']).map_while(|number| number.parse().ok()).collect())
}

fn filter() -> Result<BpfProgram, BackendError> {
    // A network namespace does not confine the sockets that lead to a virtual machine's host.
    let vsock = libc::AF_VSOCK as u64;
    let is_vsock = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, vsock)?;
    let sockets = (libc::SYS_socket, vec![SeccompRule::new(vec![is_vsock])?]);
    let rules = REFUSED_CALLS.map(|call| (call, Vec::new())).into_iter().chain([sockets]);
    let rules = rules.flat_map(|(call, when)| [(call | X32, when.clone()), (call, when)]);
    // Programs take this answer for an older kernel's, and do without.
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    let architecture = env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules.collect(), SeccompAction::Allow, refusal, architecture)?.try_into()
}
