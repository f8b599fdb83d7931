//! What to sample, and on which events. A sampler and a client take the same descriptions.

use std::collections::BTreeMap;
use std::ffi::{c_int, OsStr};
use std::mem::{self, size_of};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use stackring_sys as sys;

use crate::ffi::{call, each_label, flag_if, milliseconds, Strings};
use crate::macros::setters;
use crate::record::{TargetKind, Unit};
use crate::{Result, Text};

/// Identifies a target in its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId(pub u32);

/// Identifies an event in its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId(pub u16);

/// Threads to sample, or to leave alone.
///
/// The narrowest target decides for a thread: its pid, its innermost cgroup, a pattern, then
/// everything. Adding the same target again gives the same id.
///
/// ```
/// # use stackring::Target;
/// let service = Target::cgroup("/sys/fs/cgroup/system.slice").tag(7);
/// let but_not_me = Target::pid(std::process::id()).exclude(true);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Target {
    kind: u32,
    pid: u32,
    cgroup: Option<PathBuf>,
    pattern: Option<String>,
    tag: u64,
    exclude: bool,
    descendants: bool,
    after_exec: bool,
    until_disconnect: bool,
    pidfd: Option<Arc<OwnedFd>>,
    labels: Vec<(String, String)>,
}

impl Target {
    /// Everything on the machine.
    pub fn all() -> Self {
        Self {
            kind: sys::STACKRING_TARGET_ALL,
            pid: 0,
            cgroup: None,
            pattern: None,
            tag: 0,
            exclude: false,
            descendants: false,
            after_exec: false,
            until_disconnect: false,
            pidfd: None,
            labels: Vec::new(),
        }
    }

    /// All threads of a process, in the sampler's pid namespace. 0 is the kernel's idle task.
    pub fn pid(pid: u32) -> Self {
        Self { kind: sys::STACKRING_TARGET_PID, pid, ..Self::all() }
    }

    /// The same by a pidfd, which cannot come to mean another process.
    pub fn pidfd(pidfd: OwnedFd) -> Self {
        Self { pidfd: Some(Arc::new(pidfd)), ..Self::pid(0) }
    }

    /// A directory of the cgroup v2 hierarchy, with all below it.
    pub fn cgroup(path: impl Into<PathBuf>) -> Self {
        Self { kind: sys::STACKRING_TARGET_CGROUP, cgroup: Some(path.into()), ..Self::all() }
    }

    /// The cgroups whose paths match a pattern as for `fnmatch`, with all below them, now and later.
    pub fn cgroup_pattern(pattern: impl Into<String>) -> Self {
        Self::matching(sys::STACKRING_TARGET_CGROUP_PATTERN, pattern.into())
    }

    /// The same for the names of systemd's units, with or without `.service`.
    pub fn unit(pattern: impl Into<String>) -> Self {
        Self::matching(sys::STACKRING_TARGET_UNIT, pattern.into())
    }

    /// The same for the names of executables, or with a slash for their paths.
    pub fn executable(pattern: impl Into<String>) -> Self {
        Self::matching(sys::STACKRING_TARGET_EXECUTABLE, pattern.into())
    }

    fn matching(kind: u32, pattern: String) -> Self {
        Self { kind, pattern: Some(pattern), ..Self::all() }
    }

    /// Adds a label, which every export gives to the target's samples.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    setters! {
        /// Whether the server removes it when the connection of the [`Client`](crate::Client) ends.
        pub fn until_disconnect(self, until_disconnect: bool) -> Self;
        /// A number of your own. Samples lead to it through [their target](crate::record::Target).
        pub fn tag(self, tag: u64) -> Self;
        /// Whether these threads are left out of a wider target, instead of being sampled.
        pub fn exclude(self, exclude: bool) -> Self;
        /// Whether a pid includes all processes below it, now and later.
        pub fn descendants(self, descendants: bool) -> Self;
        /// Whether a newly forked pid counts only from when it calls `exec`.
        pub fn after_exec(self, after_exec: bool) -> Self;
    }

    pub(crate) fn options(&self, strings: &mut Strings) -> Result<sys::stackring_target_options> {
        Ok(sys::stackring_target_options {
            size: size_of::<sys::stackring_target_options>(),
            kind: self.kind,
            flags: flag_if(self.exclude, sys::STACKRING_TARGET_EXCLUDE)
                | flag_if(self.descendants, sys::STACKRING_TARGET_DESCENDANTS)
                | flag_if(self.after_exec, sys::STACKRING_TARGET_AFTER_EXEC)
                | flag_if(self.until_disconnect, sys::STACKRING_TARGET_UNTIL_DISCONNECT)
                | flag_if(self.pidfd.is_some(), sys::STACKRING_TARGET_PIDFD),
            // No process has a pid this high, and the library says so.
            pid: self
                .pidfd
                .as_ref()
                .map_or(self.pid.try_into().unwrap_or(i32::MAX), |fd| fd.as_raw_fd()),
            cgroup: strings.add_optional(self.cgroup.as_ref())?,
            tag: self.tag,
            program: std::ptr::null(),
            labels: strings.add_pairs(&self.labels)?,
            label_count: self.labels.len(),
            pattern: strings.add_optional(self.pattern.as_ref())?,
        })
    }
}

/// A target in the list that a sampler has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TargetInfo {
    /// Its id.
    pub id: TargetId,
    /// What it selects by.
    pub kind: TargetKind,
    /// Its pattern, if it selects by one.
    pub pattern: Option<String>,
    /// Its process.
    pub pid: Option<u32>,
    /// Its directory.
    pub cgroup: Option<PathBuf>,
    /// Its [tag](Target::tag).
    pub tag: u64,
    /// Its [labels](Target::label).
    pub labels: BTreeMap<String, String>,
    /// Whether it [excludes](Target::exclude) its threads.
    pub is_excluded: bool,
    /// Whether the process of its pid has gone.
    pub has_exited: bool,
}

impl TargetInfo {
    /// `next` is the library's call that describes the target after an id.
    pub(crate) fn list(
        mut next: impl FnMut(c_int, *mut sys::stackring_target_info, *mut sys::stackring_error) -> c_int,
    ) -> Result<Vec<Self>> {
        // SAFETY: The struct is all integers.
        let (mut info, mut all): (sys::stackring_target_info, _) =
            (unsafe { mem::zeroed() }, Vec::new());

        info.size = size_of::<sys::stackring_target_info>();
        while call(|error| next(info.id as c_int, &mut info, error))? != 0 {
            let range = info.labels[..info.labels_size as usize].as_ptr_range();
            // SAFETY: The library has laid out the labels, and terminated the texts.
            let (labels, cgroup, pattern) = unsafe {
                (
                    each_label(sys::stackring_labels { next: range.start, end: range.end }),
                    Text::from_ptr(info.cgroup.as_ptr()),
                    Text::from_ptr(info.pattern.as_ptr()),
                )
            };
            let owned = |text: &Text| text.to_string_lossy().into_owned();

            all.push(Self {
                id: TargetId(info.id),
                kind: TargetKind(info.kind),
                pattern: pattern.map(owned).filter(|pattern| !pattern.is_empty()),
                pid: (info.kind == sys::STACKRING_TARGET_PID).then_some(info.pid),
                cgroup: cgroup
                    .filter(|_| info.kind == sys::STACKRING_TARGET_CGROUP)
                    .map(|path| OsStr::from_bytes(path.as_bytes()).into()),
                tag: info.tag,
                labels: labels.map(|(key, value)| (owned(key), owned(value))).collect(),
                is_excluded: info.flags & sys::STACKRING_TARGET_EXCLUDE != 0,
                has_exited: info.flags & sys::STACKRING_TARGET_EXITED != 0,
            });
        }
        Ok(all)
    }
}

/// What causes samples, and how often.
///
/// ```
/// # use stackring::Event;
/// let fast = Event::cpu().frequency(999);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Event {
    name: String,
    frequency: u32,
    period: u64,
    target: TargetId,
    duration: Duration,
}

impl Event {
    /// The event with this name, as `stackring record --event` takes it.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            frequency: 0,
            period: 0,
            target: TargetId(0),
            duration: Duration::ZERO,
        }
    }

    /// Time on a CPU.
    pub fn cpu() -> Self {
        Self::new("cpu")
    }

    setters! {
        /// Samples a second on each CPU, for an event that follows the clock. The default, or 0, is 99.
        pub fn frequency(self, frequency: u32) -> Self;
        /// Units between samples, for an event that does not follow the clock. 0 is its default.
        pub fn period(self, period: u64) -> Self;
        /// Makes this a setting for one target, which for that takes the place of the general one.
        pub fn target(self, target: TargetId) -> Self;
        /// Has this setting end by itself after so long.
        pub fn duration(self, duration: Duration) -> Self;
    }

    pub(crate) fn options(&self, strings: &mut Strings) -> Result<sys::stackring_event_options> {
        Ok(sys::stackring_event_options {
            size: size_of::<sys::stackring_event_options>(),
            name: strings.add(&self.name)?,
            frequency: self.frequency,
            period: self.period,
            target: self.target.0,
            duration_ms: milliseconds(self.duration),
        })
    }
}

/// A BPF program of your own that asks for stacks, as `<stackring/bpf.h>` shows.
#[derive(Clone, Debug)]
#[must_use]
pub struct Connection<'fd> {
    name: String,
    program: BorrowedFd<'fd>,
    asked: BorrowedFd<'fd>,
    walker: BorrowedFd<'fd>,
    unit: Unit,
    attach_type: u32,
}

impl<'fd> Connection<'fd> {
    /// A loaded program and its maps `stackring_asked` and `stackring_walker`. Its samples are of
    /// an event with this name.
    pub fn new(
        name: impl Into<String>,
        program: BorrowedFd<'fd>,
        asked: BorrowedFd<'fd>,
        walker: BorrowedFd<'fd>,
    ) -> Self {
        Self { name: name.into(), program, asked, walker, unit: Unit::COUNT, attach_type: 0 }
    }

    setters! {
        /// The unit of its weights; [`Unit::COUNT`].
        pub fn unit(self, unit: Unit) -> Self;
        /// The expected attach type that the program was loaded with, if any.
        pub fn attach_type(self, attach_type: u32) -> Self;
    }

    pub(crate) fn options(&self, strings: &mut Strings) -> Result<sys::stackring_connection> {
        Ok(sys::stackring_connection {
            size: size_of::<sys::stackring_connection>(),
            name: strings.add(&self.name)?,
            unit: self.unit.0.into(),
            program_fd: self.program.as_raw_fd(),
            asked_fd: self.asked.as_raw_fd(),
            walker_fd: self.walker.as_raw_fd(),
            attach_type: self.attach_type,
        })
    }
}
