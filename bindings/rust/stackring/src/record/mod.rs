//! The records of a stream, as views of the memory that they are in. SPEC.md is the reference.
//!
//! Each view is [`Copy`], and what it returns borrows the batch, not the view. Times are
//! nanoseconds of `CLOCK_MONOTONIC`; [`Reader::wall_time`](crate::Reader::wall_time) converts them.
//!
//! ```
//! use stackring::record::Record;
//! # let path = testkit::capture("definitions");
//! # let mut reader = stackring::Reader::open(&path)?;
//! # let mut warnings = 0;
//!
//! while let Some(batch) = reader.read()? {
//!     for record in &batch {
//!         match record {
//!             Record::Sample(sample) => println!("{} frames", sample.frames().count()),
//!             Record::Warning(warning) => eprintln!("{}", warning.message().unwrap_or_default()),
//!             _ => {}
//!         }
//! #       warnings += u32::from(matches!(record, Record::Warning(_)));
//!     }
//! }
//! # assert_eq!(warnings, 1);
//! # Ok::<(), stackring::Error>(())
//! ```

mod codes;
mod definition;
mod frame;
mod progress;
mod sample;
mod view;

use stackring_sys as sys;

pub use codes::{End, FrameKind, Loss, ModuleKind, TargetKind, Unit, WarningCode};
pub(crate) use definition::Definitions;
pub use definition::{Cgroup, Event, Header, Module, Process, Segment, Target};
pub use frame::{Frame, Frames};
pub use progress::{Counts, Exit, Finish, Retired, Retirement, Warning, Watermark};
pub use sample::{Completion, Release, Sample};
use view::View;

/// One record of a stream.
///
/// Records of other types are skipped: those of later versions, and those with symbols, files and
/// lines, which a [`Symbolizer`](crate::Symbolizer) reads for you.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Record<'a> {
    /// The start of the stream.
    Header(Header<'a>),
    /// Defines an event, or changes its period.
    Event(Event<'a>),
    /// Defines a target.
    Target(Target<'a>),
    /// Defines a process, or adds its main module.
    Process(Process<'a>),
    /// Defines a cgroup.
    Cgroup(Cgroup<'a>),
    /// Defines a module.
    Module(Module<'a>),
    /// Something that a person should know.
    Warning(Warning<'a>),
    /// A call stack.
    Sample(Sample<'a>),
    /// The weight of an earlier sample.
    Completion(Completion<'a>),
    /// Memory that a sample stood for is free.
    Release(Release<'a>),
    /// An event's totals.
    Counts(Counts<'a>),
    /// All earlier samples are accounted for.
    Watermark(Watermark<'a>),
    /// A definition has ended.
    Retirement(Retirement<'a>),
    /// The end of the stream.
    Finish(Finish<'a>),
    /// The process of a pid target has exited.
    Exit(Exit<'a>),
}

impl<'a> Record<'a> {
    /// # Safety
    ///
    /// `record` must be in the current batch of the reader that has `definitions`.
    #[inline]
    pub(crate) unsafe fn new(
        record: *const sys::stackring_record,
        definitions: Definitions<'a>,
    ) -> Option<Self> {
        macro_rules! view_as {
            ($name:ident) => {
                Self::$name($name(View::new(record.cast(), definitions)?))
            };
        }

        // SAFETY: The reader has checked that each record is as long as its type demands.
        Some(unsafe {
            match (*record).r#type {
                sys::STACKRING_RECORD_HEADER => view_as!(Header),
                sys::STACKRING_RECORD_EVENT => view_as!(Event),
                sys::STACKRING_RECORD_TARGET => view_as!(Target),
                sys::STACKRING_RECORD_PROCESS => view_as!(Process),
                sys::STACKRING_RECORD_CGROUP => view_as!(Cgroup),
                sys::STACKRING_RECORD_MODULE => view_as!(Module),
                sys::STACKRING_RECORD_WARNING => view_as!(Warning),
                sys::STACKRING_RECORD_SAMPLE => view_as!(Sample),
                sys::STACKRING_RECORD_COMPLETION => view_as!(Completion),
                sys::STACKRING_RECORD_RELEASE => view_as!(Release),
                sys::STACKRING_RECORD_COUNTS => view_as!(Counts),
                sys::STACKRING_RECORD_WATERMARK => view_as!(Watermark),
                sys::STACKRING_RECORD_RETIREMENT => view_as!(Retirement),
                sys::STACKRING_RECORD_FINISH => view_as!(Finish),
                sys::STACKRING_RECORD_EXIT => view_as!(Exit),
                _ => return None,
            }
        })
    }
}
