//! The formats of a report.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// What a [`Report`](crate::Report) is written as.
///
/// It displays as, and parses from, the name that `stackring report --format` takes.
///
/// ```
/// # use stackring::Format;
/// assert_eq!("pprof".parse::<Format>()?, Format::Pprof);
/// # Ok::<(), stackring::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// The hottest functions and stacks, for people.
    Top,
    /// One line for each distinct stack, as flame graph tools read it.
    Folded,
    /// An interactive flame graph, in one HTML file.
    Flamegraph,
    /// One JSON object for each sample.
    Jsonl,
    /// The text of `perf script`.
    PerfScript,
    /// A gzipped pprof profile.
    Pprof,
    /// An OpenTelemetry request to export profiles, as protobuf.
    Otlp,
    /// The counts of samples, by how they ended and why they were lost.
    Stats,
    /// A profile for the Firefox Profiler, as JSON.
    Firefox,
}

impl Format {
    /// Every format.
    pub const ALL: &'static [Self] = &[
        Self::Top,
        Self::Folded,
        Self::Flamegraph,
        Self::Jsonl,
        Self::PerfScript,
        Self::Pprof,
        Self::Otlp,
        Self::Stats,
        Self::Firefox,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Top => "top",
            Self::Folded => "folded",
            Self::Flamegraph => "flamegraph",
            Self::Jsonl => "jsonl",
            Self::PerfScript => "perf-script",
            Self::Pprof => "pprof",
            Self::Otlp => "otlp",
            Self::Stats => "stats",
            Self::Firefox => "firefox",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|format| format.name() == name).ok_or_else(|| {
            let known = Self::ALL.iter().map(|format| format.name()).collect::<Vec<_>>().join(", ");
            Error::new(libc::EINVAL, format!("there is no format {name:?}; use one of {known}"))
        })
    }
}
