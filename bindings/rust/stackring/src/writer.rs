//! Writes a stream to a capture.

use std::mem::size_of;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr;

use stackring_sys as sys;

use crate::ffi::{call, Handle};
use crate::symbolizer::SymbolizerLoan;
use crate::{Batch, Reader, Result, Symbolizer, Unjoined};

/// Which names go into a stream, beyond those that it has already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Names {
    /// Each sampled function; also lines and inlined calls, if no path here leads to their file.
    #[default]
    Functions,
    /// Functions, lines and inlined calls, so that the stream needs no other file.
    All,
    /// Nothing that a file could supply.
    None,
}

impl Names {
    pub(crate) fn to_c(self) -> u32 {
        match self {
            Self::Functions => sys::STACKRING_NAMES_FUNCTIONS,
            Self::All => sys::STACKRING_NAMES_ALL,
            Self::None => sys::STACKRING_NAMES_NONE,
        }
    }
}

/// Copies a stream to a capture, with names from a [`Symbolizer`].
///
/// To rotate captures, [finish](Self::finish) one writer and open the next before the next read:
/// no sample is then lost or counted twice. Dropping a writer writes out what is queued, but hides
/// any error, and leaves the capture cut short if its stream had not ended.
///
/// ```
/// # use std::fs::File;
/// # use stackring::{Reader, Symbolizer, Writer};
/// # let (input, output) = (testkit::capture("definitions"), testkit::scratch());
/// let mut reader = Reader::open(&input)?.unjoined();
/// let mut symbolizer = Symbolizer::builder().offline(true).open(&reader)?;
/// let mut writer = Writer::builder().open(&mut reader, &mut symbolizer, File::create(&output)?)?;
///
/// while let Some(batch) = reader.read()? {
///     writer.write(&batch)?;
/// }
/// writer.finish(&reader)?;
/// # let mut copy = Reader::open(&output)?;
/// # while copy.read()?.is_some() {}
/// # assert_eq!(copy.totals(), reader.totals());
/// # Ok::<(), stackring::Error>(())
/// ```
///
/// A capture needs the stream as it is, so a joined reader will not do:
///
/// ```compile_fail,E0308
/// # fn join(writer: &mut stackring::Writer, batch: &stackring::Batch<stackring::Joined>) {
/// writer.write(batch);
/// # }
/// ```
///
/// The symbolizer cannot go first:
///
/// ```compile_fail,E0505
/// # use stackring::{Reader, Symbolizer, Unjoined, Writer};
/// # fn early(reader: &mut Reader<Unjoined>, mut symbolizer: Symbolizer, file: std::fs::File) {
/// let writer = Writer::builder().open(reader, &mut symbolizer, file);
/// drop(symbolizer);
/// # }
/// ```
#[derive(Debug)]
pub struct Writer<'s> {
    handle: Handle<sys::stackring_writer>,
    symbolizer: SymbolizerLoan<'s>,
}

impl Writer<'_> {
    /// Starts from the default options.
    pub fn builder() -> WriterBuilder {
        WriterBuilder::default()
    }

    /// Copies a batch. Write each one once, or the capture will not add up.
    ///
    /// The bytes go out in the background, at each watermark at the latest. This waits for the
    /// disk only when 64 MiB are queued, or where io_uring is blocked.
    ///
    /// # Panics
    ///
    /// If the batch is not from the reader that the writer was opened on.
    #[track_caller]
    pub fn write(&mut self, batch: &Batch<'_, Unjoined>) -> Result<()> {
        self.symbolizer.0.assert_reads(batch.reader());

        let (writer, records) = (self.handle.as_ptr(), batch.reader().records());
        // SAFETY: The records are the current batch of the writer's reader.
        call(|error| unsafe {
            sys::stackring_writer_write(writer, records.as_ptr(), records.len(), error)
        })
        .map(drop)
    }

    /// The bytes in the capture so far, written or queued.
    pub fn size(&self) -> u64 {
        // SAFETY: The writer is open.
        unsafe { sys::stackring_writer_size(self.handle.as_ptr()) }
    }

    /// Ends the capture in good order, even if its stream goes on, and waits until it is written.
    ///
    /// # Panics
    ///
    /// If `reader` is not the one that the writer was opened on.
    #[track_caller]
    pub fn finish(self, reader: &Reader<Unjoined>) -> Result<()> {
        self.symbolizer.0.assert_reads(reader);
        // SAFETY: The writer is open, and its reader is borrowed.
        call(|error| unsafe { sys::stackring_writer_finish(self.handle.as_ptr(), error) })?;
        self.close()
    }

    fn close(self) -> Result<()> {
        let writer = self.handle.into_raw();

        // SAFETY: The handle has given the writer up.
        call(|error| unsafe { sys::stackring_writer_close(writer, error) }).map(drop)
    }
}

unsafe extern "C" fn close_quietly(writer: *mut sys::stackring_writer) {
    // SAFETY: A handle calls this once, with the writer that it owns.
    unsafe { sys::stackring_writer_close(writer, ptr::null_mut()) };
}

/// The options of a [`Writer`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WriterBuilder {
    names: Names,
}

impl WriterBuilder {
    /// Which names to add to the capture; [`Names::Functions`].
    pub fn names(self, names: Names) -> Self {
        Self { names }
    }

    /// Starts a capture on a duplicate of `out`, which may be a pipe. It opens with the
    /// definitions that are live now, and its counts start from zero.
    ///
    /// # Panics
    ///
    /// If `symbolizer` was not opened on `reader`.
    #[track_caller]
    pub fn open<'s>(
        &self,
        reader: &mut Reader<Unjoined>,
        symbolizer: &'s mut Symbolizer,
        out: impl AsFd,
    ) -> Result<Writer<'s>> {
        symbolizer.assert_reads(reader);

        let (fd, reader) = (out.as_fd().as_raw_fd(), reader.stream.as_ptr());
        let options = sys::stackring_writer_options {
            size: size_of::<sys::stackring_writer_options>(),
            max_memory: 0,
            names: self.names.to_c(),
            symbolizer: symbolizer.as_ptr(),
        };
        // SAFETY: These are the writer's own calls. It borrows the symbolizer, which keeps the
        // reader alive, and `&mut` on the reader shows that this is between batches.
        let handle = unsafe {
            Handle::open(
                |writer, error| sys::stackring_writer_open(fd, reader, &options, writer, error),
                close_quietly,
            )
        }?;
        Ok(Writer { handle, symbolizer: SymbolizerLoan(symbolizer) })
    }

    /// Copies the rest of a stream. With [`Names::All`], this is `stackring symbolize`.
    ///
    /// ```
    /// # use std::fs::File;
    /// # use stackring::{Names, Reader, Symbolizer, Writer};
    /// # let (input, output) = (testkit::capture("sources"), testkit::scratch());
    /// let mut reader = Reader::open(&input)?.unjoined();
    /// let mut symbolizer = Symbolizer::open(&reader)?;
    /// Writer::builder().names(Names::All).copy(&mut reader, &mut symbolizer, File::create(&output)?)?;
    /// # assert!(Reader::open(&output)?.read()?.is_some());
    /// # Ok::<(), stackring::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the stream is damaged or cut short, the copy has all before that, and is cut short too.
    ///
    /// # Panics
    ///
    /// If `symbolizer` was not opened on `reader`.
    #[track_caller]
    pub fn copy(
        &self,
        reader: &mut Reader<Unjoined>,
        symbolizer: &mut Symbolizer,
        out: impl AsFd,
    ) -> Result<()> {
        let mut writer = self.open(reader, symbolizer, out)?;

        loop {
            match reader.read() {
                Ok(Some(batch)) => writer.write(&batch)?,
                Ok(None) => return writer.finish(reader),
                Err(error) => return writer.close().and(Err(error)),
            }
        }
    }
}
