//! Samples, and the records that later add to them.

use stackring_sys as sys;

use super::{Cgroup, Definitions, End, Event, Frames, Process, Target, View};
use crate::ffi::{array, each_label};
use crate::macros::{accessors, debug_by};
use crate::Text;

/// One call stack of one thread. A [`Symbolizer`](crate::Symbolizer) names its frames.
///
/// In a sound stream, the definitions that it refers to are there, unless a method says otherwise.
#[derive(Clone, Copy)]
pub struct Sample<'a>(pub(super) View<'a, sys::stackring_sample>);

impl<'a> Sample<'a> {
    accessors! {
        /// How the walk ended. The frames found before a failure are kept.
        pub fn end(self) -> End = field(end, End);
        /// When it was taken. Samples may be out of order.
        pub fn time_ns(self) -> u64 = field(time_ns);
        /// How much it stands for, in its event's [unit](Event::unit).
        pub fn weight(self) -> u64 = field(weight);
        /// The thread, in the sampler's pid namespace.
        pub fn tid(self) -> u32 = field(tid);
        /// The CPU that it was taken on.
        pub fn cpu(self) -> u16 = field(cpu);
        /// What caused it.
        pub fn event(self) -> Option<Event<'a>> = definition(event, event);
        /// The thread's process.
        pub fn process(self) -> Option<Process<'a>> = definition(process, process);
        /// The thread's cgroup.
        pub fn cgroup(self) -> Option<Cgroup<'a>> = definition(cgroup, cgroup);
        /// The target that selected it, unless that has been removed meanwhile.
        pub fn target(self) -> Option<Target<'a>> = definition(target, target);
        /// Its flags, as SPEC.md numbers them. The methods that follow test one each.
        pub fn flags(self) -> u8 = field(flags);
        /// Whether its [end](Self::end) is not [`End::COMPLETE`].
        pub fn is_truncated(self) -> bool = flag(STACKRING_SAMPLE_TRUNCATED);
        /// Whether kernel frames are its whole stack, as in a kernel thread or in the middle of `exec`.
        pub fn is_kernel_only(self) -> bool = flag(STACKRING_SAMPLE_NO_USER_CONTEXT);
        /// Whether the sampler finished the walk, from a copy of the stack.
        pub fn is_late(self) -> bool = flag(STACKRING_SAMPLE_LATE);
        /// Whether its weight is provisional. From a [joined](crate::Joined) reader, no
        /// [`Completion`] came.
        pub fn is_open(self) -> bool = flag(STACKRING_SAMPLE_OPEN);
        /// Whether its weight is memory that stays in use until a [`Release`].
        pub fn is_held(self) -> bool = flag(STACKRING_SAMPLE_HELD);
        /// Whether the thread left the CPU although it could have run on.
        pub fn is_preempted(self) -> bool = flag(STACKRING_SAMPLE_PREEMPTED);
        /// Whether it was taken before this stream began, and is still open or held.
        pub fn is_carried(self) -> bool = flag(STACKRING_SAMPLE_CARRIED);
        /// When its wait began, if that is not the sample's own time.
        pub fn since_ns(self) -> Option<u64> = word(STACKRING_ATTRIBUTE_SINCE);
        /// The bytes in use that a held sample stands for, if that is not its weight.
        pub fn in_use(self) -> Option<u64> = word(STACKRING_ATTRIBUTE_IN_USE);
        /// With its event, what a [`Completion`] or a [`Release`] knows it by.
        pub fn pair_key(self) -> Option<u64> = word(STACKRING_ATTRIBUTE_PAIR_KEY);
        /// The address of the lock that was waited for.
        pub fn address(self) -> Option<u64> = word(STACKRING_ATTRIBUTE_ADDRESS);
        /// The number given by the BPF program that asked for the stack.
        pub fn cookie(self) -> Option<u64> = word(STACKRING_ATTRIBUTE_COOKIE);
        /// Its trace, in the byte order of the W3C trace context.
        pub fn trace_id(self) -> Option<[u8; 16]> = fixed(STACKRING_ATTRIBUTE_TRACE_ID);
        /// Its span, in the same order.
        pub fn span_id(self) -> Option<[u8; 8]> = fixed(STACKRING_ATTRIBUTE_SPAN_ID);
    }

    /// # Safety
    ///
    /// `sample` must be in the current batch of the reader that has `definitions`.
    pub(crate) unsafe fn new(
        sample: *const sys::stackring_sample,
        definitions: Definitions<'a>,
    ) -> Self {
        // SAFETY: The caller's promise.
        Self(unsafe { View::new(sample, definitions) }.expect("a batch has no null record"))
    }

    /// Its frames, leaf first: the kernel's, then the user's.
    #[inline]
    pub fn frames(self) -> Frames<'a> {
        let head = self.0.head();

        // SAFETY: The reader has checked that so many aligned words follow the head.
        Frames::new(unsafe {
            let first = self.0.as_ptr().byte_add(head.record.head_size.into());
            array(first.cast(), head.frame_words.into())
        })
    }

    /// The thread's name; empty if it is not known.
    pub fn thread_name(self) -> &'a Text {
        let reader = self.0.definitions.reader;

        // SAFETY: The name is in this record or in a definition, or is static.
        unsafe { Text::from_ptr(sys::stackring_reader_thread_name(reader, self.0.as_ptr())) }
            .unwrap_or_default()
    }

    /// Its `service.name`, or else its systemd service, its executable's name or its process's.
    pub fn service(self) -> &'a Text {
        let reader = self.0.definitions.reader;

        // SAFETY: The name is in a definition, or is static.
        unsafe { Text::from_ptr(sys::stackring_reader_service(reader, self.0.as_ptr())) }
            .unwrap_or_default()
    }

    /// Its own labels, as keys and values.
    pub fn labels(self) -> impl Iterator<Item = (&'a Text, &'a Text)> {
        // SAFETY: The record is a checked sample, and lasts during `'a`.
        unsafe { each_label(sys::stackring_sample_labels(self.0.as_ptr())) }
    }
}

debug_by!(Sample: time_ns, tid, weight, end, frames);

/// The weight of an [open](Sample::is_open) sample. Only an [unjoined](crate::Unjoined) reader
/// gives these.
#[derive(Clone, Copy)]
pub struct Completion<'a>(pub(super) View<'a, sys::stackring_completion>);

impl<'a> Completion<'a> {
    accessors! {
        /// The sample's event.
        pub fn event(self) -> Option<Event<'a>> = definition(event, event);
        /// The sample's [key](Sample::pair_key).
        pub fn pair_key(self) -> u64 = field(pair_key);
        /// When the weight became known.
        pub fn time_ns(self) -> u64 = field(time_ns);
        /// Replaces the sample's weight.
        pub fn weight(self) -> u64 = field(weight);
    }
}

debug_by!(Completion: pair_key, weight);

/// The memory of a [held](Sample::is_held) sample is free. It may precede a deferred sample.
#[derive(Clone, Copy)]
pub struct Release<'a>(pub(super) View<'a, sys::stackring_release>);

impl<'a> Release<'a> {
    accessors! {
        /// The sample's event.
        pub fn event(self) -> Option<Event<'a>> = definition(event, event);
        /// The sample's [key](Sample::pair_key).
        pub fn pair_key(self) -> u64 = field(pair_key);
        /// When the memory was freed.
        pub fn time_ns(self) -> u64 = field(time_ns);
    }
}

debug_by!(Release: pair_key, time_ns);
