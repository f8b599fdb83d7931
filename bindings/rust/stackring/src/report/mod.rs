//! Turns a stream into a profile.

mod format;

use std::ffi::OsString;
use std::io::Write;
use std::mem::size_of;
use std::time::Duration;

use stackring_sys as sys;

pub use format::Format;

use crate::ffi::{array, call, flag_if, milliseconds, Handle, Strings};
use crate::macros::setters;
use crate::symbolizer::SymbolizerLoan;
use crate::{Batch, Reader, Result, Symbolizer, Text};

/// Writes a profile of the batches that are added to it, in one of the [`Format`]s.
///
/// For the whole of a stream, [`ReportBuilder::export`] is shorter. For a profile of each minute
/// of a live one, finish a report and open the next: the symbolizer keeps what it has loaded.
///
/// ```
/// # use stackring::{Format, Reader, Report, Symbolizer};
/// # let path = testkit::capture("sources");
/// let mut reader = Reader::open(&path)?;
/// let mut symbolizer = Symbolizer::open(&reader)?;
/// let mut report = Report::builder(Format::Folded).open(&reader, &mut symbolizer, Vec::new())?;
///
/// while let Some(batch) = reader.read()? {
///     report.add(&batch)?;
/// }
/// let folded = report.finish(&reader)?;
/// assert_eq!(folded, b"outer;bare;outer;inner() 1\n");
/// # Ok::<(), stackring::Error>(())
/// ```
///
/// The symbolizer cannot go first:
///
/// ```compile_fail,E0505
/// # use stackring::{Format, Reader, Report, Symbolizer};
/// # fn early(reader: &Reader, mut symbolizer: Symbolizer) {
/// let report = Report::builder(Format::Top).open(reader, &mut symbolizer, Vec::new());
/// drop(symbolizer);
/// # }
/// ```
#[derive(Debug)]
pub struct Report<'s, W> {
    // Fields are dropped in order, and the C report points into the next two.
    handle: Handle<sys::stackring_report>,
    _arguments: Arguments,
    symbolizer: SymbolizerLoan<'s>,
    out: W,
}

/// What the options point to. The library does not copy it.
#[derive(Debug, Default)]
struct Arguments {
    strings: Strings,
    pids: Vec<u32>,
    tags: Vec<u64>,
}

/// The report of the samples that have one value of a label: see [`ReportBuilder::profiles`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The label's value; empty for the samples without it.
    pub value: String,
    /// The report.
    pub data: Vec<u8>,
    /// How many samples are in it.
    pub samples: u64,
    /// The start of the time that it covers. In a resumed ring, the first is that of the last commit.
    pub start_ns: u64,
}

// The placeholder lets `Report::builder` be called before there is an output to infer `W` from.
impl Report<'_, ()> {
    /// Starts from the default options, and no filters.
    pub fn builder(format: Format) -> ReportBuilder {
        ReportBuilder {
            format,
            limit: 0,
            gzip: false,
            in_use: false,
            title: None,
            attributes: Vec::new(),
            pids: Vec::new(),
            service: None,
            container: None,
            thread: None,
            event: None,
            since: Duration::ZERO,
            until: None,
            tags: Vec::new(),
            labels: Vec::new(),
            cgroup: None,
            split_by: None,
            max_memory: 0,
        }
    }
}

impl<W: Write> Report<'_, W> {
    /// Adds a batch's samples. The formats that list each sample write them now.
    ///
    /// # Panics
    ///
    /// If the batch is not from the reader that the report was opened on.
    #[track_caller]
    pub fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        self.symbolizer.0.assert_reads(batch.reader());

        let (report, records) = (self.handle.as_ptr(), batch.reader().records());
        // SAFETY: The records are the current batch of the report's reader.
        call(|error| unsafe {
            sys::stackring_report_add(report, records.as_ptr(), records.len(), error)
        })?;
        self.drain()
    }

    /// Reads for `duration`, or to the end of the stream, and adds all of that. A wait that goes on
    /// counts for the part that has passed, so reports in a row add up.
    ///
    /// # Panics
    ///
    /// If `reader` is not the one that the report was opened on.
    #[track_caller]
    pub fn read(&mut self, reader: &mut Reader, duration: Duration) -> Result<()> {
        self.symbolizer.0.assert_reads(reader);

        let (report, reader) = (self.handle.as_ptr(), reader.hand_over());
        // SAFETY: Both are open, and nothing of the reader's last batch is borrowed.
        call(|error| unsafe {
            sys::stackring_report_read(report, reader, milliseconds(duration), error)
        })?;
        self.drain()
    }

    /// The library writes to memory, so that an error or a panic of the `Write` never crosses it.
    fn drain(&mut self) -> Result<()> {
        let mut size = 0;
        // SAFETY: The bytes last until the report's next use.
        let bytes = unsafe {
            array(sys::stackring_report_output(self.handle.as_ptr(), &mut size).cast(), size)
        };

        Ok(self.out.write_all(bytes)?)
    }

    /// How many samples have passed the filters.
    pub fn samples(&self) -> u64 {
        // SAFETY: The report is open.
        unsafe { sys::stackring_report_samples(self.handle.as_ptr()) }
    }

    /// Writes what has not been written yet, flushes the output, and gives it back.
    ///
    /// # Panics
    ///
    /// If `reader` is not the one that the report was opened on.
    #[track_caller]
    pub fn finish(mut self, reader: &Reader) -> Result<W> {
        self.symbolizer.0.assert_reads(reader);
        // SAFETY: The report is open, its reader is borrowed, and `self` makes this the only call.
        call(|error| unsafe { sys::stackring_report_finish(self.handle.as_ptr(), error) })?;
        self.drain()?;
        self.out.flush()?;
        Ok(self.out)
    }
}

/// The options of a [`Report`]. A sample counts if it passes each filter that is set.
#[derive(Clone, Debug)]
#[must_use]
pub struct ReportBuilder {
    format: Format,
    limit: u32,
    gzip: bool,
    in_use: bool,
    title: Option<String>,
    attributes: Vec<String>,
    pids: Vec<u32>,
    service: Option<String>,
    container: Option<String>,
    thread: Option<OsString>,
    event: Option<String>,
    since: Duration,
    until: Option<Duration>,
    tags: Vec<u64>,
    labels: Vec<(String, String)>,
    cgroup: Option<OsString>,
    split_by: Option<String>,
    max_memory: u64,
}

impl ReportBuilder {
    setters! {
        /// Functions in [`Format::Top`], which shows a quarter as many stacks. The default, or 0, is 20.
        pub fn limit(self, limit: u32) -> Self;
        /// Whether to compress [`Format::Otlp`]; false.
        pub fn gzip(self, gzip: bool) -> Self;
        /// Whether to show only the allocations that were not freed; false. A format that does not add
        /// samples up, such as [`Format::Jsonl`], refuses it.
        pub fn in_use(self, in_use: bool) -> Self;
        /// Bytes for the stacks that are added up; 1 GiB. Past that, new stacks share one frame.
        pub fn max_memory(self, max_memory: u64) -> Self;
        /// Leaves out samples before this time, counted from the stream's header.
        pub fn since(self, since: Duration) -> Self;
    }

    /// The title of a [`Format::Flamegraph`].
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Adds an attribute to the resources of [`Format::Otlp`], which is a label in [`Format::Pprof`].
    /// The key ends at its first `=`.
    pub fn attribute(mut self, key: &str, value: &str) -> Self {
        self.attributes.push(format!("{key}={value}"));
        self
    }

    /// Filters by the target's tag. If this is called again, any of the tags passes.
    pub fn tag(mut self, tag: u64) -> Self {
        self.tags.push(tag);
        self
    }

    /// Filters by a label of the sample or its target. If this is called again, it needs them all.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    /// Filters by cgroup: this one, or one below it.
    pub fn cgroup(self, path: impl Into<OsString>) -> Self {
        Self { cgroup: Some(path.into()), ..self }
    }

    /// Filters by process. If this is called again, any of the pids passes.
    pub fn pid(mut self, pid: u32) -> Self {
        self.pids.push(pid);
        self
    }

    /// Filters by the start of a container's id.
    pub fn container(self, prefix: impl Into<String>) -> Self {
        Self { container: Some(prefix.into()), ..self }
    }

    /// Filters by the [service's name](crate::record::Sample::service), with a pattern as for `fnmatch`.
    pub fn service(self, pattern: impl Into<String>) -> Self {
        Self { service: Some(pattern.into()), ..self }
    }

    /// Filters by the thread's name, with a pattern as for `fnmatch`.
    pub fn thread(self, pattern: impl Into<OsString>) -> Self {
        Self { thread: Some(pattern.into()), ..self }
    }

    /// Filters by the event's name.
    pub fn event(self, name: impl Into<String>) -> Self {
        Self { event: Some(name.into()), ..self }
    }

    /// Leaves out samples from this time on, counted from the stream's header.
    pub fn until(self, until: Duration) -> Self {
        Self { until: Some(until), ..self }
    }

    /// Starts a report on `out` of what `reader` reads from now on.
    ///
    /// # Panics
    ///
    /// If `symbolizer` was not opened on `reader`.
    #[track_caller]
    pub fn open<'s, W: Write>(
        &self,
        reader: &Reader,
        symbolizer: &'s mut Symbolizer,
        out: W,
    ) -> Result<Report<'s, W>> {
        symbolizer.assert_reads(reader);

        let mut arguments = Arguments::default();
        let options = self.options(symbolizer, &mut arguments)?;
        let reader = reader.stream.as_ptr();
        // SAFETY: These are the report's own calls. It owns or borrows all that it is given here,
        // and the symbolizer keeps the reader alive.
        let handle = unsafe {
            Handle::open(
                |report, error| {
                    sys::stackring_report_open(
                        reader,
                        std::ptr::null_mut(),
                        &options,
                        report,
                        error,
                    )
                },
                sys::stackring_report_close,
            )
        }?;

        Ok(Report { handle, _arguments: arguments, symbolizer: SymbolizerLoan(symbolizer), out })
    }

    /// Writes a report of the rest of a stream.
    ///
    /// ```
    /// # use std::fs::File;
    /// # use stackring::{Format, Reader, Report, Symbolizer};
    /// # let (input, output) = (testkit::capture("sources"), testkit::scratch());
    /// let mut reader = Reader::open(&input)?;
    /// let mut symbolizer = Symbolizer::open(&reader)?;
    /// let out = File::create(&output)?;
    /// Report::builder(Format::Pprof).thread("app*").export(&mut reader, &mut symbolizer, out)?;
    /// # assert!(std::fs::read(&output)?.starts_with(b"\x1f\x8b"));
    /// # Ok::<(), stackring::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the stream is damaged or cut short, all before that is still reported.
    ///
    /// # Panics
    ///
    /// If `symbolizer` was not opened on `reader`.
    #[track_caller]
    pub fn export(
        &self,
        reader: &mut Reader,
        symbolizer: &mut Symbolizer,
        out: impl Write,
    ) -> Result<()> {
        let mut report = self.open(reader, symbolizer, out)?;
        let ending = loop {
            match reader.read() {
                Ok(Some(batch)) => report.add(&batch)?,
                Ok(None) => break Ok(()),
                Err(error) => break Err(error),
            }
        };

        report.finish(reader).and(ending)
    }

    /// [Reads](Report::read) for `duration`, and makes a report for each value of a label.
    ///
    /// # Errors
    ///
    /// If the stream has a fault, this gives all before it, and the next call gives the error.
    ///
    /// # Panics
    ///
    /// If `symbolizer` was not opened on `reader`.
    #[track_caller]
    pub fn profiles(
        &self,
        reader: &mut Reader,
        symbolizer: &mut Symbolizer,
        label: &str,
        duration: Duration,
    ) -> Result<Vec<Profile>> {
        let builder = Self { split_by: Some(label.into()), ..self.clone() };
        let mut report = builder.open(reader, symbolizer, std::io::sink())?;
        let (ending, handle) = (report.read(reader, duration), report.handle.as_ptr());

        // SAFETY: The report is open, and its reader is borrowed.
        call(|error| unsafe { sys::stackring_report_finish(handle, error) })?;

        // SAFETY: A part, and what it points to, lasts as long as the report.
        let copy = |index| unsafe {
            sys::stackring_report_part(handle, index).as_ref().map(|part| Profile {
                value: Text::from_ptr(part.value)
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned(),
                data: array(part.bytes.cast(), part.size).to_vec(),
                samples: part.samples,
                start_ns: part.start_ns,
            })
        };
        let profiles: Vec<_> = (0..).map_while(copy).collect();

        if profiles.is_empty() {
            ending?;
        }
        Ok(profiles)
    }

    fn options(
        &self,
        symbolizer: &Symbolizer,
        arguments: &mut Arguments,
    ) -> Result<sys::stackring_report_options> {
        // The library adds the header's time, which must not wrap around.
        let nanoseconds = |time: Duration| time.as_nanos().min(i64::MAX as u128) as u64;
        let Arguments { strings, pids, tags } = arguments;

        tags.clone_from(&self.tags);
        pids.clone_from(&self.pids);
        Ok(sys::stackring_report_options {
            size: size_of::<sys::stackring_report_options>(),
            format: strings.add(self.format.name())?,
            limit: self.limit,
            flags: flag_if(self.gzip, sys::STACKRING_REPORT_GZIP)
                | flag_if(self.in_use, sys::STACKRING_REPORT_IN_USE),
            symbolizer: symbolizer.as_ptr(),
            title: strings.add_optional(self.title.as_ref())?,
            attributes: strings.add_all(&self.attributes)?,
            attribute_count: self.attributes.len(),
            tags: tags.as_ptr(),
            tag_count: tags.len(),
            labels: strings.add_pairs(&self.labels)?,
            label_count: self.labels.len(),
            cgroup: strings.add_optional(self.cgroup.as_ref())?,
            split_by: strings.add_optional(self.split_by.as_ref())?,
            max_memory: self.max_memory,
            service: strings.add_optional(self.service.as_ref())?,
            max_request_size: 0,
            pids: pids.as_ptr(),
            pid_count: pids.len(),
            container: strings.add_optional(self.container.as_ref())?,
            thread: strings.add_optional(self.thread.as_ref())?,
            event: strings.add_optional(self.event.as_ref())?,
            from_ns: nanoseconds(self.since),
            // To the library, 0 is no limit.
            until_ns: self.until.map_or(0, |until| nanoseconds(until).max(1)),
            baseline_title: std::ptr::null(),
            focus: std::ptr::null(),
            focus_count: 0,
            ignore: std::ptr::null(),
            ignore_count: 0,
            callers_of: std::ptr::null(),
            callees_of: std::ptr::null(),
        })
    }
}
