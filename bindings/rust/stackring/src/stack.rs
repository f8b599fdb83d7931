//! What a symbolizer makes of a batch.

use std::iter::FusedIterator;
use std::{fmt, slice};

use stackring_sys as sys;

use crate::ffi::array;
use crate::macros::debug_by;
use crate::record::{Definitions, Frame, Sample};
use crate::Text;

/// An iterator over the [`Stack`]s of a batch: one for each sample, in order.
#[derive(Clone, Debug)]
pub struct Stacks<'a> {
    stacks: slice::Iter<'a, sys::stackring_stack>,
    definitions: Definitions<'a>,
}

impl<'a> Stacks<'a> {
    /// # Safety
    ///
    /// `stacks` must be of the current batch of the reader that has `definitions`, and their
    /// symbolizer must not be used during `'a`.
    pub(crate) unsafe fn new(
        stacks: &'a [sys::stackring_stack],
        definitions: Definitions<'a>,
    ) -> Self {
        Self { stacks: stacks.iter(), definitions }
    }
}

impl<'a> Iterator for Stacks<'a> {
    type Item = Stack<'a>;

    fn next(&mut self) -> Option<Stack<'a>> {
        let stack = self.stacks.next()?;

        // SAFETY: By the promise to `new`, all this is valid during `'a`. No location is null, so
        // the pointers are also references.
        Some(unsafe {
            Stack {
                sample: Sample::new(stack.sample, self.definitions),
                locations: array(stack.locations.cast(), stack.depth),
            }
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.stacks.size_hint()
    }
}

impl ExactSizeIterator for Stacks<'_> {}
impl FusedIterator for Stacks<'_> {}

/// A sample with its frames named.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    sample: Sample<'a>,
    locations: &'a [&'a sys::stackring_location],
}

impl<'a> Stack<'a> {
    /// The sample.
    pub fn sample(self) -> Sample<'a> {
        self.sample
    }

    /// The functions that were running, leaf first. [`rev`](Iterator::rev) starts at the root.
    pub fn locations(self) -> Locations<'a> {
        Locations(self.locations.iter())
    }
}

debug_by!(Stack: sample, locations);

/// An iterator over the [`Location`]s of a [`Stack`].
#[derive(Clone)]
pub struct Locations<'a>(slice::Iter<'a, &'a sys::stackring_location>);

impl<'a> Iterator for Locations<'a> {
    type Item = Location<'a>;

    fn next(&mut self) -> Option<Location<'a>> {
        self.0.next().copied().map(Location)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl DoubleEndedIterator for Locations<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().copied().map(Location)
    }
}

impl ExactSizeIterator for Locations<'_> {}
impl FusedIterator for Locations<'_> {}

impl fmt::Debug for Locations<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// A function that was running.
///
/// A frame has one, and before it one for each call that was inlined there, innermost first.
#[derive(Clone, Copy)]
pub struct Location<'a>(&'a sys::stackring_location);

impl<'a> Location<'a> {
    /// No other location of its symbolizer ever has this id, so it can be the key of a cache. The
    /// same place may get a new id later.
    pub fn id(self) -> u64 {
        self.0.id
    }

    /// The frame that it is in.
    pub fn frame(self) -> Frame {
        Frame::from_c(self.0.frame)
    }

    /// What sort of code it is, as [`Reader::language`](crate::Reader::language) says.
    pub fn language(self) -> Option<&'a Text> {
        // SAFETY: As for the module.
        unsafe { Text::from_ptr(self.0.language) }
    }

    /// The path of the frame's module.
    pub fn module(self) -> Option<&'a Text> {
        // SAFETY: A location's text lasts as long as the location.
        unsafe { Text::from_ptr(self.0.module) }
    }

    /// The GNU build id of that module, in hexadecimal.
    pub fn build_id(self) -> Option<&'a Text> {
        // SAFETY: As for the module.
        unsafe { Text::from_ptr(self.0.build_id) }
    }

    /// Its Go build id.
    pub fn go_build_id(self) -> Option<&'a Text> {
        // SAFETY: As for the module.
        unsafe { Text::from_ptr(self.0.go_build_id) }
    }

    /// OpenTelemetry's `htlhash` of its file, in hexadecimal.
    pub fn file_hash(self) -> Option<&'a Text> {
        // SAFETY: As for the module.
        unsafe { Text::from_ptr(self.0.file_hash) }
    }

    /// The function's name. If it is missing, a [`Shortfall`](crate::Shortfall) says why.
    pub fn function(self) -> Option<&'a Text> {
        // SAFETY: As for the module.
        unsafe { Text::from_ptr(self.0.function) }
    }

    /// The function's name, not demangled.
    pub fn linker_name(self) -> Option<&'a Text> {
        // SAFETY: As for the module.
        unsafe { Text::from_ptr(self.0.linker_name) }
    }

    /// Where the function starts, counted as the frame's address is. An inlined one has none.
    /// In stripped code it tells functions apart although they have no name.
    pub fn function_address(self) -> Option<u64> {
        Some(self.0.function_address).filter(|&address| address != 0)
    }

    /// The source file.
    pub fn file(self) -> Option<&'a Text> {
        // SAFETY: As for the module.
        unsafe { Text::from_ptr(self.0.file) }
    }

    /// The line that was running, or that made the call.
    pub fn line(self) -> Option<u32> {
        Some(self.0.line).filter(|&line| line != 0)
    }

    /// Whether it was inlined into the next location.
    pub fn is_inlined(self) -> bool {
        self.0.inlined
    }

    /// Whether its frame's lines and inlined calls are those of an instruction nearby.
    pub fn is_approximate(self) -> bool {
        self.0.approximate
    }
}

debug_by!(Location: function, file, line, module, language);
