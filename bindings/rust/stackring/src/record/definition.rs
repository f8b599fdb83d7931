//! The records that define what others refer to by id.

use std::marker::PhantomData;

use stackring_sys as sys;

use super::{Frame, ModuleKind, TargetKind, Unit, View};
use crate::ffi::each_label;
use crate::macros::{accessors, debug_by};
use crate::{EventId, TargetId, Text};

/// Looks up ids in a reader that cannot read on during `'a`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Definitions<'a> {
    pub(super) reader: *const sys::stackring_reader,
    borrow: PhantomData<&'a sys::stackring_reader>,
}

impl<'a> Definitions<'a> {
    /// # Safety
    ///
    /// During `'a`, the reader must be open, must not read, and must be used by no other thread.
    #[inline]
    pub(crate) unsafe fn new(reader: *const sys::stackring_reader) -> Self {
        Self { reader, borrow: PhantomData }
    }

    pub(crate) fn header(self) -> Option<Header<'a>> {
        // SAFETY: The reader is open, and has just looked the record up.
        unsafe { View::new(sys::stackring_reader_header(self.reader), self) }.map(Header)
    }

    pub(crate) fn event(self, id: u16) -> Option<Event<'a>> {
        // SAFETY: As for the header.
        unsafe { View::new(sys::stackring_reader_event(self.reader, id), self) }.map(Event)
    }

    pub(crate) fn target(self, id: u32) -> Option<Target<'a>> {
        // SAFETY: As for the header.
        unsafe { View::new(sys::stackring_reader_target(self.reader, id), self) }.map(Target)
    }

    pub(crate) fn process(self, key: u64) -> Option<Process<'a>> {
        // SAFETY: As for the header.
        unsafe { View::new(sys::stackring_reader_process(self.reader, key), self) }.map(Process)
    }

    pub(crate) fn cgroup(self, id: u32) -> Option<Cgroup<'a>> {
        // SAFETY: As for the header.
        unsafe { View::new(sys::stackring_reader_cgroup(self.reader, id), self) }.map(Cgroup)
    }

    pub(crate) fn language(self, frame: Frame) -> Option<&'a Text> {
        // SAFETY: The text is static or in a module's definition, which lasts during `'a`.
        unsafe { Text::from_ptr(sys::stackring_reader_language(self.reader, &frame.to_c())) }
    }

    pub(crate) fn module(self, id: u16) -> Option<Module<'a>> {
        // SAFETY: As for the header.
        unsafe { View::new(sys::stackring_reader_module(self.reader, id), self) }.map(Module)
    }
}

/// The first record of a stream: where and when it was taken.
#[derive(Clone, Copy)]
pub struct Header<'a>(pub(super) View<'a, sys::stackring_header>);

impl<'a> Header<'a> {
    accessors! {
        /// The architecture, as ELF's `e_machine`: 62 for x86-64, 183 for arm64.
        pub fn machine(self) -> u16 = field(machine);
        /// When the stream began.
        pub fn time_ns(self) -> u64 = field(time_ns);
        /// The same instant, since the Unix epoch.
        pub fn wall_ns(self) -> u64 = field(wall_ns);
        /// The most user frames that a sample has.
        pub fn max_depth(self) -> u32 = field(max_depth);
        /// The host name.
        pub fn host(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_HOST);
        /// The kernel's release, as `uname -r` prints it.
        pub fn kernel_release(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_KERNEL_RELEASE);
        /// A UUID that changes at each boot.
        pub fn boot_id(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_BOOT_ID);
    }
}

debug_by!(Header: time_ns, host);

/// What causes samples.
#[derive(Clone, Copy)]
pub struct Event<'a>(pub(super) View<'a, sys::stackring_event>);

impl<'a> Event<'a> {
    accessors! {
        /// Its id. Once the event is off, a later one may get it.
        pub fn id(self) -> EventId = field(id, EventId);
        /// Its name, such as `cpu`.
        pub fn name(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_NAME);
        /// The unit of its samples' weights.
        pub fn unit(self) -> Unit = field(unit, Unit);
        /// The mean number of units between samples; 0 while it is off.
        pub fn period(self) -> u64 = field(period);
    }
}

debug_by!(Event: id, name, unit, period);

/// What the sampler's owner asked to have sampled, or excluded.
#[derive(Clone, Copy)]
pub struct Target<'a>(pub(super) View<'a, sys::stackring_target>);

impl<'a> Target<'a> {
    accessors! {
        /// Its id, which is never reused.
        pub fn id(self) -> TargetId = field(id, TargetId);
        /// What it selects by.
        pub fn kind(self) -> TargetKind = field(kind, TargetKind);
        /// The owner's [own number](crate::Target::tag).
        pub fn tag(self) -> u64 = field(tag);
        /// The directory, of a cgroup target.
        pub fn path(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_PATH);
        /// The pattern, of a target that selects by one.
        pub fn pattern(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_PATTERN);
    }

    /// The process, of a pid target.
    pub fn pid(self) -> Option<u32> {
        (self.kind() == TargetKind::PID).then(|| self.0.head().pid)
    }

    /// The owner's [labels](crate::Target::label), as keys and values.
    pub fn labels(self) -> impl Iterator<Item = (&'a Text, &'a Text)> {
        // SAFETY: The record is a checked target, and lasts during `'a`.
        unsafe { each_label(sys::stackring_target_labels(self.0.as_ptr())) }
    }
}

debug_by!(Target: id, kind, tag);

/// One program image of one process: `exec` starts another. A kernel thread is a process too.
#[derive(Clone, Copy)]
pub struct Process<'a>(pub(super) View<'a, sys::stackring_process>);

impl<'a> Process<'a> {
    accessors! {
        /// Identifies it in the stream. Unlike a pid, it is never reused.
        pub fn key(self) -> u64 = field(key);
        /// Its pid in the sampler's namespace.
        pub fn pid(self) -> u32 = field(pid);
        /// Its pid in its own namespace.
        pub fn inner_pid(self) -> u32 = field(inner_pid);
        /// Its parent's pid; 0 if that is outside the sampler's namespace.
        pub fn parent_pid(self) -> u32 = field(parent_pid);
        /// Its real user when it was first sampled, in the initial user namespace.
        pub fn uid(self) -> u32 = field(uid);
        /// When it was forked.
        pub fn start_ns(self) -> u64 = field(start_ns);
        /// Its main thread's name when it was first sampled.
        pub fn name(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_NAME);
        /// Its program, if that is known yet.
        pub fn main_module(self) -> Option<Module<'a>> = definition(module, main_module);
    }

    /// What it says of itself: OpenTelemetry's resource attributes, as keys and values.
    pub fn labels(self) -> impl Iterator<Item = (&'a Text, &'a Text)> {
        // SAFETY: The record is a checked process, and lasts during `'a`.
        unsafe { each_label(sys::stackring_process_labels(self.0.as_ptr())) }
    }
}

debug_by!(Process: key, pid, name);

/// Where a thread is in the v2 hierarchy of cgroups, and in any others.
#[derive(Clone, Copy)]
pub struct Cgroup<'a>(pub(super) View<'a, sys::stackring_cgroup>);

impl<'a> Cgroup<'a> {
    accessors! {
        /// Identifies it in the stream. Once retired, it may return under another id.
        pub fn id(self) -> u32 = field(id);
        /// The inode number of its directory.
        pub fn kernel_id(self) -> u64 = field(kernel_id);
        /// Its path from the hierarchy's root.
        pub fn path(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_PATH);
        /// The 64 hexadecimal digits of its innermost container.
        pub fn container_id(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_CONTAINER_ID);
        /// The uid of its Kubernetes pod.
        pub fn pod_uid(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_POD_UID);
        /// Its systemd service, without the instance and the suffix.
        pub fn service(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_SERVICE);
        /// A v1 cgroup, as a line of `/proc/PID/cgroup`.
        pub fn v1(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_V1_CGROUP);
    }
}

debug_by!(Cgroup: id, path);

/// Something that holds code: a file, the vDSO, or a part of the kernel.
#[derive(Clone, Copy)]
pub struct Module<'a>(pub(super) View<'a, sys::stackring_module>);

impl<'a> Module<'a> {
    accessors! {
        /// Identifies it in the stream until it is retired, after which the id is reused.
        pub fn id(self) -> u16 = field(id);
        /// What it is, and so what its frames' addresses count from.
        pub fn kind(self) -> ModuleKind = field(kind, ModuleKind);
        /// Whether it could not be inspected, so that no symbol table fits its frames' addresses.
        pub fn is_opaque(self) -> bool = flag(STACKRING_MODULE_OPAQUE);
        /// A file's path as its process sees it, or a name in brackets such as `[vdso]`.
        pub fn path(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_PATH);
        /// The language of a runtime's frames, such as `perl`.
        pub fn language(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_LANGUAGE);
        /// OpenTelemetry's `profile.frame.type` for a runtime's frames, if the runtime gives one.
        pub fn frame_type(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_FRAME_TYPE);
        /// The size of the file.
        pub fn size(self) -> u64 = field(size);
        /// When the file was changed, since the Unix epoch.
        pub fn mtime_ns(self) -> u64 = field(mtime_ns);
        /// The bytes of its GNU build id.
        pub fn gnu_build_id(self) -> Option<&'a [u8]> = bytes(STACKRING_ATTRIBUTE_GNU_BUILD_ID);
        /// Its Go build id.
        pub fn go_build_id(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_GO_BUILD_ID);
        /// A hash of the file's ends and length: OpenTelemetry's `htlhash`.
        pub fn file_hash(self) -> Option<[u8; 16]> = fixed(STACKRING_ATTRIBUTE_FILE_HASH);
        /// The bytes of its `.gnu_debuglink` section.
        pub fn debug_link(self) -> Option<&'a [u8]> = bytes(STACKRING_ATTRIBUTE_DEBUG_LINK);
    }

    /// Its executable segments.
    pub fn segments(self) -> impl Iterator<Item = Segment> + 'a {
        let words = self.0.words(sys::STACKRING_ATTRIBUTE_SEGMENTS);

        words.chunks_exact(3).map(|word| Segment {
            address: word[0],
            offset: word[1],
            size: word[2],
        })
    }
}

debug_by!(Module: id, kind, path);

/// An executable `PT_LOAD` of a [`Module`], which relates its addresses to its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// Its virtual address.
    pub address: u64,
    /// Its offset in the file.
    pub offset: u64,
    /// Its size in the file.
    pub size: u64,
}
