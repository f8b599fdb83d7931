//! Takes samples in this process.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::mem::size_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use stackring_sys as sys;

use crate::ffi::{call, flag_if, milliseconds, new_file, Handle, Strings};
use crate::macros::setters;
use crate::{Connection, Event, EventId, Reader, Result, Target, TargetId, TargetInfo, Text};

/// The C sampler. Its stream shares it, because symbolizers ask it for files.
#[derive(Debug)]
pub(crate) struct SharedSampler(pub(crate) Handle<sys::stackring_sampler>);

// SAFETY: sampler.h lets several threads use a sampler at once.
unsafe impl Sync for SharedSampler {}

/// Takes samples, and writes them to the ring of its one [`Reader`].
///
/// It needs root, or `CAP_BPF` and `CAP_PERFMON`. Nothing is sampled until there is a target and
/// an event, and both can change at any time, from any thread.
///
/// Dropping it [stops](Self::stop) it. Its memory and BPF programs go once its reader and that
/// reader's symbolizers have been dropped too.
///
/// ```
/// # use stackring::{Event, Sampler, Target};
/// # if !testkit::can_sample() { return Ok(()); }
/// # let process = testkit::deep(3);
/// # let pid = process.pid();
/// let (sampler, mut reader) = Sampler::builder().max_depth(128).open()?;
/// sampler.add_target(&Target::pid(pid))?;
/// sampler.enable_event(&Event::cpu().frequency(999))?;
/// std::thread::sleep(std::time::Duration::from_millis(50));
/// sampler.stop();
///
/// while reader.read()?.is_some() {}
/// let totals = reader.totals();
/// assert_eq!(totals.taken, totals.delivered + totals.lost);
/// # Ok::<(), stackring::Error>(())
/// ```
#[derive(Debug)]
pub struct Sampler(Arc<SharedSampler>);

impl Sampler {
    /// Opens a sampler with the default options, and the reader of its ring.
    pub fn open() -> Result<(Self, Reader)> {
        Self::builder().open()
    }

    /// Starts from the default options.
    pub fn builder() -> SamplerBuilder {
        SamplerBuilder::default()
    }

    fn as_ptr(&self) -> *mut sys::stackring_sampler {
        self.0 .0.as_ptr()
    }

    /// Adds a target, at once.
    pub fn add_target(&self, target: &Target) -> Result<TargetId> {
        let mut strings = Strings::default();
        let options = target.options(&mut strings)?;

        // SAFETY: The sampler is open, and `strings` outlives the call.
        call(|error| unsafe { sys::stackring_sampler_add_target(self.as_ptr(), &options, error) })
            .map(TargetId)
    }

    /// Removes a target.
    pub fn remove_target(&self, id: TargetId) -> Result<()> {
        let id = id.0 as c_int;

        // SAFETY: The sampler is open, and checks the id.
        call(|error| unsafe { sys::stackring_sampler_remove_target(self.as_ptr(), id, error) })
            .map(drop)
    }

    /// Turns an event on, or changes its rate.
    pub fn enable_event(&self, event: &Event) -> Result<EventId> {
        let mut strings = Strings::default();
        let options = event.options(&mut strings)?;

        // SAFETY: The sampler is open, and `strings` outlives the call.
        call(|error| unsafe { sys::stackring_sampler_enable_event(self.as_ptr(), &options, error) })
            .map(|id| EventId(id as u16))
    }

    /// Lists the targets.
    pub fn targets(&self) -> Result<Vec<TargetInfo>> {
        // SAFETY: The sampler is open, and `info` states its size.
        TargetInfo::list(|after, info, error| unsafe {
            sys::stackring_sampler_next_target(self.as_ptr(), after, info, error)
        })
    }

    /// Ends a target's [own setting](Event::target) of an event.
    pub fn disable_target_event(&self, id: EventId, target: TargetId) -> Result<()> {
        // SAFETY: The sampler is open, and the ids are checked.
        call(|error| unsafe {
            sys::stackring_sampler_disable_target_event(
                self.as_ptr(),
                id.0.into(),
                target.0 as c_int,
                error,
            )
        })
        .map(drop)
    }

    /// A sampled module's file, for upload, by its [build id](crate::Location::build_id) or its hash.
    pub fn open_file(&self, id: &str) -> Result<File> {
        let mut strings = Strings::default();
        let id = strings.add(id)?;

        // SAFETY: The sampler is open, and `strings` outlives the call, which makes a descriptor.
        unsafe { new_file(|error| sys::stackring_sampler_open_file(self.as_ptr(), id, error)) }
    }

    /// Turns an event off for all targets.
    pub fn disable_event(&self, id: EventId) -> Result<()> {
        let id = id.0.into();

        // SAFETY: The sampler is open, and checks the id.
        call(|error| unsafe { sys::stackring_sampler_disable_event(self.as_ptr(), id, error) })
            .map(drop)
    }

    /// Lets a BPF program of your own ask for stacks, as a new event. Keep its maps open.
    pub fn connect(&self, connection: &Connection<'_>) -> Result<EventId> {
        let mut strings = Strings::default();
        let options = connection.options(&mut strings)?;

        // SAFETY: The sampler is open, and `strings` and the descriptors outlive the call.
        call(|error| unsafe { sys::stackring_sampler_connect(self.as_ptr(), &options, error) })
            .map(|id| EventId(id as u16))
    }

    /// Has samples carry the trace that this BPF map has for their thread; `None` ends that.
    ///
    /// It is a `HASH` or `LRU_HASH` without flags, from the kernel's own 4-byte thread id to 16
    /// bytes of trace id and 8 of span id.
    pub fn set_trace_map(&self, map: Option<BorrowedFd<'_>>) -> Result<()> {
        let fd = map.map_or(-1, |map| map.as_raw_fd());

        // SAFETY: The sampler is open, and so is the descriptor until the call returns.
        call(|error| unsafe { sys::stackring_sampler_set_trace_map(self.as_ptr(), fd, error) })
            .map(drop)
    }

    /// Asks for a [watermark](crate::record::Watermark) later than now.
    pub fn flush(&self) {
        // SAFETY: The sampler is open.
        unsafe { sys::stackring_sampler_flush(self.as_ptr()) }
    }

    /// Stops sampling for good. Read on to the end: by then, taken = delivered + lost.
    pub fn stop(&self) {
        // SAFETY: The sampler is open.
        unsafe { sys::stackring_sampler_stop(self.as_ptr()) }
    }

    /// The sampler's counters by name, such as `taken` and `table_bytes`.
    pub fn counters(&self) -> BTreeMap<String, u64> {
        let counter = |index| {
            let mut value = 0;
            // SAFETY: The sampler is open, and the names of its counters are static.
            let name = unsafe {
                Text::from_ptr(sys::stackring_sampler_counter(self.as_ptr(), index, &mut value))
            };
            Some((name?.to_string(), value))
        };
        (0..).map_while(counter).collect()
    }

    /// Waits up to `timeout` (`None`: no limit) for the sampler's threads to do some work. No sampler
    /// depends on this call.
    pub fn poll(&self, timeout: Option<Duration>) -> Result<()> {
        let timeout = timeout.map_or(-1, |timeout| milliseconds(timeout) as c_int);

        // SAFETY: The sampler is open.
        call(|error| unsafe { sys::stackring_sampler_poll(self.as_ptr(), timeout, error) })
            .map(drop)
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Readable when the sampler has done work since the last [`Sampler::poll`].
impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: The descriptor is open for as long as the sampler is.
        unsafe { BorrowedFd::borrow_raw(sys::stackring_sampler_fd(self.as_ptr())) }
    }
}

impl AsRawFd for Sampler {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

/// Writes the library to name in `LD_PRELOAD`, and in the event `alloc:PATH`, to an empty file.
///
/// `period` is the bytes between samples; 0 is 512 KiB. While any process has the file's path in
/// its environment, no other user must be able to create a file there.
pub fn write_shim(file: impl AsFd, period: u64) -> Result<()> {
    let fd = file.as_fd().as_raw_fd();

    // SAFETY: The descriptor is open until the call returns.
    call(|error| unsafe { sys::stackring_shim_write(fd, period, error) }).map(drop)
}

/// How much a message to the [log](SamplerBuilder::log) matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogLevel {
    /// What libbpf prints, or the verifier's whole log after a refusal.
    Detail,
    /// The message of a [warning](crate::record::Warning).
    Warning,
}

/// # Safety
///
/// `context` must be a `fn(LogLevel, &Text)`, and `message` a C string.
unsafe extern "C" fn forward_to_log(context: *mut c_void, level: u32, message: *const c_char) {
    let level =
        if level == sys::STACKRING_LOG_WARNING { LogLevel::Warning } else { LogLevel::Detail };
    // SAFETY: The caller's promise.
    let (log, message) = unsafe {
        (std::mem::transmute::<*mut c_void, fn(LogLevel, &Text)>(context), Text::from_ptr(message))
    };

    // A panic must not cross the library's frames. Its hook has reported it.
    drop(std::panic::catch_unwind(|| log(level, message.unwrap_or_default())));
}

/// What a stack shows of a language runtime. One without managed frames is the same in all modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FramesMode {
    /// Managed frames in their place among the others.
    #[default]
    Mixed,
    /// Only those.
    Managed,
    /// None: no runtime's memory is read.
    Native,
}

/// The options of a [`Sampler`]. Unless it says otherwise, 0 selects an option's default.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SamplerBuilder {
    max_memory: u64,
    ring_size: u64,
    table_budget: u64,
    max_depth: u32,
    max_tail_calls: Option<u32>,
    snapshot_size: u32,
    burst_size: u64,
    latency: Duration,
    max_processes: u32,
    max_files: u32,
    frames: FramesMode,
    no_compiled_method: bool,
    unsafe_kernel: bool,
    timeout: Duration,
    log: Option<fn(LogLevel, &Text)>,
    variables: Vec<String>,
}

impl SamplerBuilder {
    setters! {
        /// Bytes for all that the sampler holds, in the kernel too; 1 GiB and 4 MiB a CPU. The defaults
        /// of the other sizes follow it.
        pub fn max_memory(self, max_memory: u64) -> Self;
        /// Bytes in the ring, rounded up to a power of two; 256 KiB a CPU, from 4 to 64 MiB.
        pub fn ring_size(self, ring_size: u64) -> Self;
        /// Bytes for unwind tables, taken as they are needed; 128 MiB.
        pub fn table_budget(self, table_budget: u64) -> Self;
        /// User frames in a sample, up to 16,384; 2,048.
        pub fn max_depth(self, max_depth: u32) -> Self;
        /// Bytes of stack copied for a sample that the kernel cannot finish; 2 MiB, also the most.
        pub fn snapshot_size(self, snapshot_size: u32) -> Self;
        /// The least bytes for such samples to wait in, with their copies. Raise it for a frequent probe.
        pub fn burst_size(self, burst_size: u64) -> Self;
        /// The time between watermarks, which also wake the reader; 100 ms, or a second while idle.
        pub fn latency(self, latency: Duration) -> Self;
        /// Processes followed at one time; 16,384.
        pub fn max_processes(self, max_processes: u32) -> Self;
        /// Descriptors held on sampled files; 256.
        pub fn max_files(self, max_files: u32) -> Self;
        /// What stacks show of a language runtime; [`FramesMode::Mixed`].
        pub fn frames(self, frames: FramesMode) -> Self;
        /// Whether to run even where the kernel is known to crash, or to harm the target; false.
        pub fn unsafe_kernel(self, unsafe_kernel: bool) -> Self;
        /// How long adding a target, an event or a connection may wait; two minutes.
        pub fn timeout(self, timeout: Duration) -> Self;
    }

    /// Each tail call lets the kernel walk 512 more frames; 32, also the most. 0 is none.
    pub fn max_tail_calls(self, max_tail_calls: u32) -> Self {
        Self { max_tail_calls: Some(max_tail_calls), ..self }
    }

    /// Whether a JVM's compiler threads show the method that they are compiling; true.
    pub fn compiled_method(self, compiled_method: bool) -> Self {
        Self { no_compiled_method: !compiled_method, ..self }
    }

    /// Gets the library's messages, on the sampler's threads. It must not call the sampler.
    pub fn log(self, log: fn(LogLevel, &Text)) -> Self {
        Self { log: Some(log), ..self }
    }

    /// Puts a variable of the environment among [each process's labels](crate::record::Process::labels).
    pub fn variable(mut self, name: impl Into<String>) -> Self {
        self.variables.push(name.into());
        self
    }

    /// Has no effect: a sampler always does its work on threads of its own.
    pub fn own_thread(self, own_thread: bool) -> Self {
        let _ = own_thread;
        self
    }

    /// Loads the BPF programs, and opens the reader of their ring.
    pub fn open(&self) -> Result<(Sampler, Reader)> {
        let mut strings = Strings::default();
        let options = self.options(strings.add_all(&self.variables)?);
        // SAFETY: These are the sampler's own calls, and `strings` outlives the one that opens it.
        let handle = unsafe {
            Handle::open(
                |sampler, error| sys::stackring_sampler_open(&options, sampler, error),
                sys::stackring_sampler_close,
            )
        }?;
        let size = size_of::<sys::stackring_ring>();
        let mut ring = sys::stackring_ring { size, fd: -1, page_size: 0, data_size: 0 };

        // SAFETY: The sampler is open, and `ring` states its size.
        unsafe { sys::stackring_sampler_ring(handle.as_ptr(), &mut ring) };

        let shared = Arc::new(SharedSampler(handle));
        // SAFETY: The kernel writes this ring, and nothing hands it to a second reader.
        let reader = unsafe { Reader::on_ring(&ring, Some(Arc::clone(&shared))) }?;

        Ok((Sampler(shared), reader))
    }

    fn options(&self, variables: *const *const c_char) -> sys::stackring_sampler_options {
        sys::stackring_sampler_options {
            size: size_of::<sys::stackring_sampler_options>(),
            max_memory: self.max_memory,
            ring_size: self.ring_size,
            table_budget: self.table_budget,
            max_depth: self.max_depth,
            max_tail_calls: match self.max_tail_calls {
                None => 0,
                Some(0) => sys::STACKRING_NO_TAIL_CALLS,
                // The highest number must be refused like its neighbours, not taken for none.
                Some(count) => count.min(sys::STACKRING_NO_TAIL_CALLS - 1),
            },
            snapshot_size: self.snapshot_size,
            burst_size: self.burst_size,
            latency_ms: milliseconds(self.latency),
            max_processes: self.max_processes,
            max_files: self.max_files,
            frames: match self.frames {
                FramesMode::Mixed => sys::STACKRING_FRAMES_MIXED,
                FramesMode::Managed => sys::STACKRING_FRAMES_MANAGED,
                FramesMode::Native => sys::STACKRING_FRAMES_NATIVE,
            },
            flags: flag_if(self.no_compiled_method, sys::STACKRING_SAMPLER_NO_COMPILED_METHOD)
                | flag_if(self.unsafe_kernel, sys::STACKRING_SAMPLER_UNSAFE_KERNEL),
            log: self.log.and(Some(forward_to_log)),
            log_context: self.log.map_or(std::ptr::null_mut(), |log| log as *mut c_void),
            variables,
            variable_count: self.variables.len(),
            timeout_ms: milliseconds(self.timeout).into(),
        }
    }
}
