//! The records that say how a stream is getting on.

use stackring_sys as sys;

use super::{Event, Loss, Module, Process, Target, View, WarningCode};
use crate::macros::{accessors, debug_by};
use crate::{TargetId, Text};

/// Something that a person should know.
#[derive(Clone, Copy)]
pub struct Warning<'a>(pub(super) View<'a, sys::stackring_warning>);

impl<'a> Warning<'a> {
    accessors! {
        /// What it is about. Unlike the message, this is stable.
        pub fn code(self) -> WarningCode = field(code, WarningCode);
        /// The cause, then the remedy.
        pub fn message(self) -> Option<&'a Text> = text(STACKRING_ATTRIBUTE_MESSAGE);
        /// The module concerned, if any.
        pub fn module(self) -> Option<Module<'a>> = definition(module, module);
        /// The process concerned, if any.
        pub fn process(self) -> Option<Process<'a>> = definition(process, process);
    }
}

debug_by!(Warning: code, message);

/// An event's totals since the stream began. [`Totals`](crate::Totals) adds up all events'.
#[derive(Clone, Copy)]
pub struct Counts<'a>(pub(super) View<'a, sys::stackring_counts>);

impl<'a> Counts<'a> {
    accessors! {
        /// The event.
        pub fn event(self) -> Option<Event<'a>> = definition(event, event);
        /// When they were counted.
        pub fn time_ns(self) -> u64 = field(time_ns);
        /// Samples taken, including those that are on their way.
        pub fn taken(self) -> u64 = field(taken);
        /// Samples put into the ring.
        pub fn written(self) -> u64 = field(written);
        /// Samples lost.
        pub fn lost(self) -> u64 = field(lost);
        /// Times that the kernel paused the event. The ticks that it skipped are not in `taken`.
        pub fn throttled(self) -> u64 = field(throttled);
    }

    /// The samples lost, by cause.
    pub fn losses(self) -> impl Iterator<Item = (Loss, u64)> + 'a {
        (0..).map(Loss).zip(self.0.words(sys::STACKRING_ATTRIBUTE_LOSSES).iter().copied())
    }
}

debug_by!(Counts: taken, written, lost);

/// Every older sample precedes this record, or is counted as lost. Watermarks never go back.
#[derive(Clone, Copy)]
pub struct Watermark<'a>(pub(super) View<'a, sys::stackring_watermark>);

impl Watermark<'_> {
    accessors! {
        /// The time up to which samples are accounted for.
        pub fn time_ns(self) -> u64 = field(time_ns);
        /// The same instant, since the Unix epoch.
        pub fn wall_ns(self) -> u64 = field(wall_ns);
    }
}

debug_by!(Watermark: time_ns);

/// No later record uses a definition, so what you keep for it can go.
#[derive(Clone, Copy)]
pub struct Retirement<'a>(pub(super) View<'a, sys::stackring_retirement>);

impl Retirement<'_> {
    /// Which one, unless it is of a later type. It can still be looked up during this batch.
    pub fn retired(self) -> Option<Retired> {
        let id = self.0.head().id;

        match self.0.head().r#type {
            sys::STACKRING_RECORD_TARGET => id.try_into().ok().map(TargetId).map(Retired::Target),
            sys::STACKRING_RECORD_PROCESS => Some(Retired::Process(id)),
            sys::STACKRING_RECORD_CGROUP => id.try_into().ok().map(Retired::Cgroup),
            sys::STACKRING_RECORD_MODULE => id.try_into().ok().map(Retired::Module),
            _ => None,
        }
    }
}

debug_by!(Retirement: retired);

/// The definition that a [`Retirement`] ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Retired {
    /// The target with this id.
    Target(TargetId),
    /// The process with this [key](Process::key).
    Process(u64),
    /// The cgroup with this [id](super::Cgroup::id).
    Cgroup(u32),
    /// The module with this [id](Module::id).
    Module(u16),
}

/// The process of a pid target has exited, and all of its samples have come. The target stays until
/// it is removed.
#[derive(Clone, Copy)]
pub struct Exit<'a>(pub(super) View<'a, sys::stackring_exit>);

impl<'a> Exit<'a> {
    accessors! {
        /// The target.
        pub fn target(self) -> Option<Target<'a>> = definition(target, target);
        /// When the sampler learnt of it.
        pub fn time_ns(self) -> u64 = field(time_ns);
    }
}

debug_by!(Exit: target, time_ns);

/// The last record of a stream that was ended in good order.
#[derive(Clone, Copy)]
pub struct Finish<'a>(pub(super) View<'a, sys::stackring_finish>);

impl Finish<'_> {
    accessors! {
        /// When the stream ended.
        pub fn time_ns(self) -> u64 = field(time_ns);
    }
}

debug_by!(Finish: time_ns);
