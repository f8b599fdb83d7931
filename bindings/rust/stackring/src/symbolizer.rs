//! Names the frames of a stream.

use std::mem::size_of;
use std::path::PathBuf;
use std::ptr;
use std::sync::Arc;

use stackring_sys as sys;

use crate::ffi::{array, call, flag_if, Handle, Strings};
use crate::macros::{debug_by, setters};
use crate::reader::Stream;
use crate::{Batch, Mode, Reader, Result, Stacks, Text};

/// Gives the frames of one reader's samples their functions, files, lines and inlined calls.
///
/// It looks in the stream, and then in files, but only those of the build that was sampled. On the
/// reader of a [`Sampler`](crate::Sampler) it also reaches deleted files, and those of containers.
/// Each distinct address is looked up once.
///
/// ```
/// # use stackring::{Reader, Symbolizer};
/// # let path = testkit::capture("sources");
/// let mut reader = Reader::open(&path)?;
/// let mut symbolizer = Symbolizer::builder().offline(true).open(&reader)?;
/// let mut leaves = Vec::new();
///
/// while let Some(batch) = reader.read()? {
///     for leaf in symbolizer.symbolize(&batch)?.filter_map(|stack| stack.locations().next()) {
///         if let (Some(function), Some(file), Some(line)) = (leaf.function(), leaf.file(), leaf.line()) {
///             leaves.push(format!("{function} at {file}:{line}"));
///         }
///     }
/// }
/// assert_eq!(leaves, ["inner() at /src/a.h:7"]);
/// # Ok::<(), stackring::Error>(())
/// ```
#[derive(Debug)]
pub struct Symbolizer {
    // Fields are dropped in order, and the C symbolizer must go before its reader and sampler.
    handle: Handle<sys::stackring_symbolizer>,
    stream: Arc<Stream>,
}

impl Symbolizer {
    /// Opens a symbolizer with the default options.
    pub fn open<M: Mode>(reader: &Reader<M>) -> Result<Self> {
        Self::builder().open(reader)
    }

    /// Starts from the default options.
    pub fn builder() -> SymbolizerBuilder {
        SymbolizerBuilder::default()
    }

    /// Panics unless `reader` is the one that the library will use along with this symbolizer.
    /// Only a borrow of that one keeps other threads from it.
    #[track_caller]
    pub(crate) fn assert_reads<M: Mode>(&self, reader: &Reader<M>) {
        assert!(Arc::ptr_eq(&self.stream, &reader.stream), "the symbolizer is of another reader");
    }

    pub(crate) fn as_ptr(&self) -> *mut sys::stackring_symbolizer {
        self.handle.as_ptr()
    }

    /// Names the samples of a batch.
    ///
    /// The first frame in a large program can take seconds, so an async task should do this where
    /// it may block. The result lasts until the next batch:
    ///
    /// ```compile_fail,E0499
    /// # fn keep(reader: &mut stackring::Reader, symbolizer: &mut stackring::Symbolizer) {
    /// let batch = reader.read().unwrap().unwrap();
    /// let leaf = symbolizer.symbolize(&batch).unwrap().next().unwrap().locations().next();
    /// reader.read();
    /// println!("{leaf:?}");
    /// # }
    /// ```
    ///
    /// or until the symbolizer is used again, or dropped:
    ///
    /// ```compile_fail,E0499
    /// # fn keep(batch: &stackring::Batch, symbolizer: &mut stackring::Symbolizer) {
    /// let leaf = symbolizer.symbolize(batch).unwrap().next().unwrap().locations().next();
    /// symbolizer.symbolize(batch);
    /// println!("{leaf:?}");
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If the batch is not from the reader that the symbolizer was opened on.
    #[track_caller]
    pub fn symbolize<'a, M: Mode>(&'a mut self, batch: &'a Batch<'_, M>) -> Result<Stacks<'a>> {
        self.assert_reads(batch.reader());

        let (records, mut first) = (batch.reader().records(), ptr::null());
        // SAFETY: The records are the current batch of the symbolizer's reader.
        let count = call(|error| unsafe {
            sys::stackring_symbolize(
                self.as_ptr(),
                records.as_ptr(),
                records.len(),
                &mut first,
                error,
            )
        })?;

        // SAFETY: The stacks last until the next batch or use of `self`, and `'a` rules out both.
        Ok(unsafe { Stacks::new(array(first, count as usize), batch.reader().definitions()) })
    }

    /// The modules met so far whose names fall short, each with what to do about it.
    pub fn shortfalls(&self) -> impl Iterator<Item = Shortfall<'_>> {
        // SAFETY: A shortfall lasts until the symbolizer's next use, which takes `&mut self`.
        let at =
            |index| unsafe { sys::stackring_symbolizer_shortfall(self.as_ptr(), index).as_ref() };

        (0..).map_while(at).map(Shortfall)
    }
}

/// A symbolizer that a C report or writer points to.
///
/// A plain reference would let the symbolizer be dropped after its borrower's last use, but before
/// the borrower is closed. Because this implements `Drop`, the borrow lasts until then.
#[derive(Debug)]
pub(crate) struct SymbolizerLoan<'s>(pub(crate) &'s mut Symbolizer);

impl Drop for SymbolizerLoan<'_> {
    fn drop(&mut self) {}
}

/// The options of a [`Symbolizer`]. 0 selects an option's default.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SymbolizerBuilder {
    folders: Vec<PathBuf>,
    max_files: u32,
    max_memory: u64,
    mangled: bool,
    no_lines: bool,
    offline: bool,
}

impl SymbolizerBuilder {
    setters! {
        /// Whether to ignore `DEBUGINFOD_URLS`; false. A download can take minutes, during which a
        /// live stream loses samples.
        pub fn offline(self, offline: bool) -> Self;
        /// Descriptors held on the maps that JIT compilers write; 64.
        pub fn max_files(self, max_files: u32) -> Self;
        /// Bytes for tables and results; 2 GiB. A module that does not fit gets a [`Shortfall`].
        pub fn max_memory(self, max_memory: u64) -> Self;
    }

    /// Adds a folder with copies of binaries and debug files, to search before the system's.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// Whether to show C++ and Rust names as people write them; true.
    pub fn demangle(self, demangle: bool) -> Self {
        Self { mangled: !demangle, ..self }
    }

    /// Whether to find files, lines and inlined calls, besides functions; true.
    pub fn lines(self, lines: bool) -> Self {
        Self { no_lines: !lines, ..self }
    }

    /// Opens a symbolizer for the batches of `reader`.
    pub fn open<M: Mode>(&self, reader: &Reader<M>) -> Result<Symbolizer> {
        let stream = Arc::clone(&reader.stream);
        let mut strings = Strings::default();
        let mut options = sys::stackring_symbolizer_options {
            size: size_of::<sys::stackring_symbolizer_options>(),
            flags: flag_if(self.mangled, sys::STACKRING_SYMBOLIZER_MANGLED)
                | flag_if(self.no_lines, sys::STACKRING_SYMBOLIZER_NO_LINES)
                | flag_if(self.offline, sys::STACKRING_SYMBOLIZER_OFFLINE),
            max_files: self.max_files,
            max_memory: self.max_memory,
            folders: strings.add_all(&self.folders)?,
            folder_count: self.folders.len(),
            open_module: None,
            open_root: None,
            context: ptr::null_mut(),
            download_progress: None,
        };

        if let Some(sampler) = &stream.sampler {
            // SAFETY: The symbolizer keeps the stream, and so the sampler, alive.
            unsafe { sys::stackring_sampler_supply_files(sampler.0.as_ptr(), &mut options) };
        }
        // SAFETY: These are the symbolizer's own calls. The first copies the options.
        let handle = unsafe {
            Handle::open(
                |out, error| sys::stackring_symbolizer_open(stream.as_ptr(), &options, out, error),
                sys::stackring_symbolizer_close,
            )
        }?;
        Ok(Symbolizer { handle, stream })
    }
}

/// A module whose functions or lines could not all be found.
#[derive(Clone, Copy)]
pub struct Shortfall<'a>(&'a sys::stackring_shortfall);

impl<'a> Shortfall<'a> {
    /// Its path, or `[jit]`.
    pub fn module(self) -> &'a Text {
        // SAFETY: A shortfall's text lasts as long as the shortfall.
        unsafe { Text::from_ptr(self.0.module) }.unwrap_or_default()
    }

    /// Its GNU build id, in hexadecimal.
    pub fn build_id(self) -> Option<&'a Text> {
        // SAFETY: As for the module.
        unsafe { Text::from_ptr(self.0.build_id) }
    }

    /// How many distinct addresses have no function; 0 if only lines are missing.
    pub fn unnamed(self) -> u64 {
        self.0.unnamed
    }

    /// One line: the cause, then the remedy.
    pub fn message(self) -> &'a Text {
        // SAFETY: As for the module.
        unsafe { Text::from_ptr(self.0.message) }.unwrap_or_default()
    }
}

debug_by!(Shortfall: module, unnamed, message);
