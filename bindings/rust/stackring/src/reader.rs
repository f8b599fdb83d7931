//! Reads a stream, from a ring or a capture.

use std::ffi::c_int;
use std::fmt;
use std::marker::PhantomData;
use std::mem::{self, size_of};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use stackring_sys as sys;

use crate::ffi::{call, Handle, Strings};
use crate::record::{Cgroup, Definitions, Event, Frame, Header, Module, Process, Target};
use crate::sampler::SharedSampler;
use crate::{Batch, EventId, Result, TargetId, Text};

/// Records in a batch: enough to spread the cost of a call, and few enough to stay in the cache.
const BATCH_SIZE: usize = 256;

/// The C reader, and the sampler behind it if that is in this process.
///
/// Symbolizers share it, so that it outlives them. The sharing is only for that: whatever has the
/// library use the C reader also borrows the one [`Reader`].
#[derive(Debug)]
pub(crate) struct Stream {
    handle: Handle<sys::stackring_reader>,
    pub(crate) sampler: Option<Arc<SharedSampler>>,
}

// SAFETY: Every use is under a borrow of the `Reader`, which is not `Sync`.
unsafe impl Sync for Stream {}

impl Stream {
    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut sys::stackring_reader {
        self.handle.as_ptr()
    }
}

/// How a [`Reader`] treats samples whose weight comes later: [`Joined`] or [`Unjoined`].
pub trait Mode: sealed::Sealed {}

/// The [`Mode`] for profiles, and the default.
///
/// A sample whose weight comes later, such as the length of a sleep, is held back until it has it.
/// It can then be older than the watermark. There are no [completions](crate::record::Completion).
#[derive(Debug)]
pub enum Joined {}

/// The [`Mode`] for a [`Writer`](crate::Writer): the records as they are in the stream.
#[derive(Debug)]
pub enum Unjoined {}

impl Mode for Joined {}
impl Mode for Unjoined {}

mod sealed {
    pub trait Sealed {
        const IS_JOINED: bool;
    }

    impl Sealed for super::Joined {
        const IS_JOINED: bool = true;
    }

    impl Sealed for super::Unjoined {
        const IS_JOINED: bool = false;
    }
}

/// Hands out a stream in [`Batch`]es, and keeps track of what its records define.
///
/// ```
/// # let path = testkit::capture("definitions");
/// let mut reader = stackring::Reader::open(&path)?;
/// let mut weight = 0;
///
/// while let Some(batch) = reader.read()? {
///     weight += batch.samples().map(|sample| sample.weight()).sum::<u64>();
/// }
/// assert_eq!((weight, reader.totals().lost), (4000, 4));
/// # Ok::<(), stackring::Error>(())
/// ```
///
/// A reader can move to another thread, but threads cannot share one:
///
/// ```compile_fail,E0277
/// # fn share(reader: &stackring::Reader) {
/// std::thread::scope(|scope| drop(scope.spawn(|| reader.totals())));
/// # }
/// ```
pub struct Reader<M: Mode = Joined> {
    pub(crate) stream: Arc<Stream>,
    /// The current batch. Its raw pointers also keep the reader from being `Sync`.
    records: Vec<*const sys::stackring_record>,
    has_read: bool,
    mode: PhantomData<M>,
}

// SAFETY: The records belong to the C reader, which any one thread may use.
unsafe impl<M: Mode> Send for Reader<M> {}

impl Reader {
    /// Reads the capture at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut strings = Strings::default();
        let path = strings.add(path.as_ref())?;

        // SAFETY: The call makes a reader, and `strings` outlives it.
        unsafe {
            Self::new(None, |reader, error| sys::stackring_reader_open_path(path, reader, error))
        }
    }

    /// Reads a capture from a duplicate of `fd`, which may be a pipe.
    ///
    /// This reads the first 8 bytes, so make a pipe non-blocking only afterwards.
    pub fn from_fd(fd: impl AsFd) -> Result<Self> {
        let fd = fd.as_fd().as_raw_fd();

        // SAFETY: The call makes a reader, and the descriptor is open until it returns.
        unsafe { Self::new(None, |reader, error| sys::stackring_reader_open_fd(fd, reader, error)) }
    }

    /// Maps a ring with `data_size` bytes of data that was handed over in some way of your own.
    ///
    /// # Safety
    ///
    /// Records are used in place. So, while the reader or a symbolizer of it lives, the ring must
    /// have no other reader, and must be of its full size. Its writer must keep to SPEC.md: above
    /// all, it must not touch a record between `consumer` and `producer` that is no longer busy.
    pub unsafe fn from_ring(fd: impl AsFd, data_size: u64) -> Result<Self> {
        let ring = sys::stackring_ring {
            size: size_of::<sys::stackring_ring>(),
            fd: fd.as_fd().as_raw_fd(),
            // SAFETY: The call has no preconditions.
            page_size: unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u32,
            data_size,
        };

        // SAFETY: The caller's promise.
        unsafe { Self::on_ring(&ring, None) }
    }

    /// # Safety
    ///
    /// As for [`Self::from_ring`].
    pub(crate) unsafe fn on_ring(
        ring: &sys::stackring_ring,
        sampler: Option<Arc<SharedSampler>>,
    ) -> Result<Self> {
        // SAFETY: The call makes a reader.
        unsafe {
            Self::new(sampler, |reader, error| sys::stackring_reader_open_ring(ring, reader, error))
        }
    }

    /// # Safety
    ///
    /// If `open` succeeds, it must store a new C reader.
    pub(crate) unsafe fn new(
        sampler: Option<Arc<SharedSampler>>,
        open: impl FnOnce(*mut *mut sys::stackring_reader, *mut sys::stackring_error) -> c_int,
    ) -> Result<Self> {
        // SAFETY: The caller's promise.
        let handle = unsafe { Handle::open(open, sys::stackring_reader_close) }?;

        Ok(Self {
            stream: Arc::new(Stream { handle, sampler }),
            records: Vec::with_capacity(BATCH_SIZE),
            has_read: false,
            mode: PhantomData,
        })
    }

    /// Turns a new reader into one for a [`Writer`](crate::Writer).
    ///
    /// # Panics
    ///
    /// If it has been read from, because the samples that it holds back would be lost.
    #[must_use]
    pub fn unjoined(self) -> Reader<Unjoined> {
        assert!(!self.has_read, "a reader's mode must be chosen before its first read");
        Reader { stream: self.stream, records: self.records, has_read: false, mode: PhantomData }
    }
}

impl<M: Mode> Reader<M> {
    /// Waits for the next batch, which is never empty. `None` is the end of the stream.
    ///
    /// The previous batch's room in the ring is given back only now. A live stream has a watermark
    /// every 100 ms by default, so this returns that often even if nothing is sampled.
    ///
    /// # Errors
    ///
    /// [`Damaged`](crate::ErrorKind::Damaged) and [`CutShort`](crate::ErrorKind::CutShort) come
    /// after all the whole records.
    pub fn read(&mut self) -> Result<Option<Batch<'_, M>>> {
        self.advance()?;
        while self.records.is_empty() && !self.is_finished() {
            // SAFETY: The reader is open.
            unsafe { sys::stackring_reader_wait(self.stream.as_ptr(), -1) };
            self.advance()?;
        }
        Ok(self.batch())
    }

    /// Like [`read`](Self::read), but gives an [empty](Batch::is_empty) batch instead of waiting.
    /// Only a pipe that is not set to be non-blocking still makes it wait.
    ///
    /// This is the call for an event loop or an async runtime. **Read until a batch is empty, and
    /// only then wait** for the [descriptor](AsFd) to be readable. An edge-triggered runtime, such
    /// as tokio or mio, does not wake you again for records that are there already.
    ///
    /// ```
    /// # use std::os::fd::{AsFd, BorrowedFd};
    /// # async fn readable(_: BorrowedFd<'_>) {}
    /// async fn count(mut reader: stackring::Reader) -> stackring::Result<usize> {
    ///     let mut samples = 0;
    ///
    ///     while let Some(batch) = reader.try_read()? {
    ///         samples += batch.samples().count();
    ///         if batch.is_empty() {
    ///             let fd = reader.as_fd();
    ///             readable(fd).await;
    ///         }
    ///     }
    ///     Ok(samples)
    /// }
    /// # let path = testkit::capture("definitions");
    /// # assert_eq!(testkit::block_on(count(stackring::Reader::open(&path)?))?, 4);
    /// # Ok::<(), stackring::Error>(())
    /// ```
    pub fn try_read(&mut self) -> Result<Option<Batch<'_, M>>> {
        self.advance()?;
        Ok(self.batch())
    }

    /// Replaces the current batch with what is at hand.
    fn advance(&mut self) -> Result<()> {
        let read = if M::IS_JOINED {
            sys::stackring_reader_read_joined
        } else {
            sys::stackring_reader_read
        };

        loop {
            let (reader, records) = (self.hand_over(), self.records.as_mut_ptr());

            // SAFETY: `&mut self` shows that nothing of the previous batch is borrowed, and the
            // vector has that capacity. A reader that has read never changes its mode.
            match call(|error| unsafe { read(reader, records, BATCH_SIZE, error) }) {
                Ok(count) => {
                    // SAFETY: The library has stored that many.
                    unsafe { self.records.set_len(count as usize) };
                    return Ok(());
                }
                Err(error) if error.errno() == Some(libc::EINTR) => {}
                Err(error) if error.errno() == Some(libc::EAGAIN) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    fn batch(&mut self) -> Option<Batch<'_, M>> {
        (!self.records.is_empty() || !self.is_finished()).then(|| Batch::new(self))
    }

    #[inline]
    pub(crate) fn records(&self) -> &[*const sys::stackring_record] {
        &self.records
    }

    /// Tells the server that all which has been read is safely stored, so that the next reader from
    /// [`Client::resume`](crate::Client::resume) goes on from here.
    pub fn commit(&mut self) -> Result<()> {
        // SAFETY: The reader is open.
        call(|error| unsafe { sys::stackring_reader_commit(self.stream.as_ptr(), error) }).map(drop)
    }

    /// Caps the bytes for definitions and names; 1 GiB. [`Totals::dropped`] counts what does not fit.
    pub fn set_max_memory(&mut self, bytes: u64) {
        // SAFETY: The reader is open.
        unsafe { sys::stackring_reader_set_max_memory(self.stream.as_ptr(), bytes) }
    }

    /// Forgets the current batch, for a call of the library that reads on by itself.
    pub(crate) fn hand_over(&mut self) -> *mut sys::stackring_reader {
        self.has_read = true;
        self.records.clear();
        self.stream.as_ptr()
    }

    /// Whether the finish record has been read: the stream was ended in good order.
    pub fn is_finished(&self) -> bool {
        // SAFETY: The reader is open.
        unsafe { sys::stackring_reader_finished(self.stream.as_ptr()) }
    }

    /// What has been seen so far, over all events.
    pub fn totals(&self) -> Totals {
        // SAFETY: The struct is all integers.
        let mut totals: sys::stackring_totals = unsafe { mem::zeroed() };

        totals.size = size_of::<sys::stackring_totals>();
        // SAFETY: The reader is open, and `totals` states its size.
        unsafe { sys::stackring_reader_totals(self.stream.as_ptr(), &mut totals) };

        let sys::stackring_totals {
            taken,
            lost,
            throttled,
            delivered,
            complete,
            late,
            dropped,
            ..
        } = totals;
        Totals { taken, lost, throttled, delivered, complete, late, dropped }
    }

    /// The time of the latest watermark; before the first, that of the header.
    pub fn watermark_ns(&self) -> u64 {
        // SAFETY: The reader is open.
        unsafe { sys::stackring_reader_watermark(self.stream.as_ptr()) }
    }

    /// A time of the stream, by the wall clock.
    pub fn wall_time(&self, time_ns: u64) -> SystemTime {
        // SAFETY: The reader is open.
        let wall_ns = unsafe { sys::stackring_reader_wall_time(self.stream.as_ptr(), time_ns) };

        SystemTime::UNIX_EPOCH + Duration::from_nanos(wall_ns)
    }
}

/// The definitions that have been read, and not retired. They too last only until the next read:
///
/// ```compile_fail,E0502
/// # fn keep(reader: &mut stackring::Reader) {
/// let process = reader.process(1).unwrap();
/// reader.read();
/// process.pid();
/// # }
/// ```
impl<M: Mode> Reader<M> {
    /// The stream's header.
    pub fn header(&self) -> Option<Header<'_>> {
        self.definitions().header()
    }

    /// The event with this id.
    pub fn event(&self, id: EventId) -> Option<Event<'_>> {
        self.definitions().event(id.0)
    }

    /// The target with this id.
    pub fn target(&self, id: TargetId) -> Option<Target<'_>> {
        self.definitions().target(id.0)
    }

    /// The process with this [key](Process::key).
    pub fn process(&self, key: u64) -> Option<Process<'_>> {
        self.definitions().process(key)
    }

    /// The cgroup with this [id](Cgroup::id).
    pub fn cgroup(&self, id: u32) -> Option<Cgroup<'_>> {
        self.definitions().cgroup(id)
    }

    /// The module with this [id](Module::id).
    pub fn module(&self, id: u16) -> Option<Module<'_>> {
        self.definitions().module(id)
    }

    /// What sort of code a frame is in, such as `native` or `perl`: its module's language, or else
    /// the name of its kind.
    pub fn language(&self, frame: Frame) -> Option<&Text> {
        self.definitions().language(frame)
    }

    #[inline]
    pub(crate) fn definitions(&self) -> Definitions<'_> {
        // SAFETY: The result borrows `self`, without which nothing can read on.
        unsafe { Definitions::new(self.stream.as_ptr()) }
    }
}

/// The descriptor to wait on after [`Reader::try_read`] has given an empty batch.
impl<M: Mode> AsFd for Reader<M> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: The descriptor is open for as long as the reader is.
        unsafe { BorrowedFd::borrow_raw(sys::stackring_reader_fd(self.stream.as_ptr())) }
    }
}

impl<M: Mode> AsRawFd for Reader<M> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl<M: Mode> fmt::Debug for Reader<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("totals", &self.totals()).finish_non_exhaustive()
    }
}

/// What a [`Reader`] has seen so far. At the end of a stream, `taken == delivered + lost`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Samples taken, by the latest counts records, but at least `delivered + lost`.
    pub taken: u64,
    /// Samples lost, by the latest counts records.
    pub lost: u64,
    /// Times that the kernel paused an event, by the latest counts records.
    pub throttled: u64,
    /// Samples read.
    pub delivered: u64,
    /// Of those read, the ones that are whole.
    pub complete: u64,
    /// Of those read, the ones that the sampler finished from a copy of the stack.
    pub late: u64,
    /// Definitions and names that did not fit the reader's memory.
    pub dropped: u64,
}
