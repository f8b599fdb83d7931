//! Whole call stacks of unmodified Linux programs, taken inside the kernel.
//!
//! Every stack is whole, or says why it is not. Every sample is delivered, or counted as lost.
//!
//! ```
//! use stackring::{Event, Sampler, Symbolizer, Target};
//! # if !testkit::can_sample() { return Ok(()); }
//! # let process = testkit::deep(3);
//! # let (pid, mut leaves) = (process.pid(), 0);
//!
//! let (sampler, mut reader) = Sampler::open()?;
//! let mut symbolizer = Symbolizer::open(&reader)?;
//! sampler.add_target(&Target::pid(pid))?;
//! sampler.enable_event(&Event::cpu())?;
//!
//! while let Some(batch) = reader.read()? {
//!     for stack in symbolizer.symbolize(&batch)? {
//!         for function in stack.locations().filter_map(|location| location.function()) {
//!             print!("{function} ");
//! #           leaves += u32::from(function == "leaf");
//!         }
//!         println!("({})", stack.sample().end());
//!     }
//!     if batch.reader().totals().delivered >= 10 {
//!         sampler.stop();
//!     }
//! }
//! # assert!(leaves > 0);
//! # Ok::<(), stackring::Error>(())
//! ```
//!
//! # The parts
//!
//! A *stream* is a sequence of [records](record), and a [`Reader`] hands it out in [`Batch`]es.
//!
//! | a stream comes from | which needs |
//! | --- | --- |
//! | a [`Sampler`] in this process | root, or `CAP_BPF` and `CAP_PERFMON` |
//! | `stackring serve`, through a [`Client`] | access to its socket |
//! | a capture, by [`Reader::open`] | nothing |
//!
//! | a batch goes to | which makes |
//! | --- | --- |
//! | a [`Symbolizer`] | stacks of functions, files and lines |
//! | a [`Report`] | a profile, in one of the [`Format`]s |
//! | a [`Writer`] | a capture |
//!
//! # Lifetimes and threads
//!
//! Nothing is copied out of the stream: records point into the ring, and borrow the batch, which
//! borrows the reader. So the ring cannot move on while any of them is in use.
//!
//! A handle keeps alive, or borrows, all that it depends on. Any order of dropping that compiles
//! is safe. Every handle is [`Send`], and a [`Sampler`] is also [`Sync`].
//!
//! # Names
//!
//! The profiled programs choose the names of their functions, threads and files. These come as
//! [`Text`], which need not be UTF-8, and which is escaped when it is displayed.

mod batch;
mod client;
mod error;
mod ffi;
mod macros;
mod reader;
pub mod record;
mod report;
mod sampler;
mod selection;
mod stack;
mod symbolizer;
mod text;
mod writer;

pub use batch::{Batch, Records};
pub use client::Client;
pub use error::{Error, ErrorKind, Result};
pub use reader::{Joined, Mode, Reader, Totals, Unjoined};
pub use report::{Format, Profile, Report, ReportBuilder};
pub use sampler::{write_shim, FramesMode, LogLevel, Sampler, SamplerBuilder};
pub use selection::{Connection, Event, EventId, Target, TargetId, TargetInfo};
pub use stack::{Location, Locations, Stack, Stacks};
pub use symbolizer::{Shortfall, Symbolizer, SymbolizerBuilder};
pub use text::Text;
pub use writer::{Names, Writer, WriterBuilder};

/// The version of stackring that this crate is part of.
pub const VERSION: &str = stackring_sys::STACKRING_VERSION;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
