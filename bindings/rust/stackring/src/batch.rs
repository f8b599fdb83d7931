//! The records of one read.

use std::iter::FusedIterator;
use std::{fmt, slice};

use stackring_sys as sys;

use crate::record::{Definitions, Record, Sample};
use crate::{Joined, Mode, Reader};

/// Some consecutive records of a stream, in place.
///
/// All that they define or refer to can be looked up for as long as the batch lives. A record
/// cannot outlive its batch, whose memory the next read gives back:
///
/// ```compile_fail,E0499
/// # fn keep(reader: &mut stackring::Reader) {
/// let batch = reader.read().unwrap().unwrap();
/// let sample = batch.samples().next().unwrap();
/// reader.read();
/// sample.weight();
/// # }
/// ```
///
/// Nor can anything that was reached through it:
///
/// ```compile_fail,E0505
/// # fn keep(mut reader: stackring::Reader) {
/// let batch = reader.read().unwrap().unwrap();
/// let name = batch.samples().next().unwrap().process().unwrap().name();
/// drop(reader);
/// println!("{name:?}");
/// # }
/// ```
///
/// A batch can move to another thread, or be held across an `await`. Its records cannot, because
/// they look things up in the reader:
///
/// ```compile_fail,E0277
/// # fn send(sample: stackring::record::Sample<'_>) {
/// std::thread::scope(|scope| drop(scope.spawn(move || sample.weight())));
/// # }
/// ```
pub struct Batch<'r, M: Mode = Joined> {
    /// Only read from, but a shared reference would not be `Send`.
    reader: &'r mut Reader<M>,
}

impl<'r, M: Mode> Batch<'r, M> {
    pub(crate) fn new(reader: &'r mut Reader<M>) -> Self {
        Self { reader }
    }

    /// Its reader, for totals and definitions.
    pub fn reader(&self) -> &Reader<M> {
        self.reader
    }

    /// Whether [`Reader::try_read`] found nothing, so that it is time to wait.
    pub fn is_empty(&self) -> bool {
        self.reader.records().is_empty()
    }

    /// Its records, in order.
    pub fn records(&self) -> Records<'_> {
        Records { records: self.reader.records().iter(), definitions: self.reader.definitions() }
    }

    /// Its samples, in order.
    pub fn samples(&self) -> impl Iterator<Item = Sample<'_>> + Clone {
        self.records().filter_map(|record| match record {
            Record::Sample(sample) => Some(sample),
            _ => None,
        })
    }
}

impl<'a, M: Mode> IntoIterator for &'a Batch<'_, M> {
    type Item = Record<'a>;
    type IntoIter = Records<'a>;

    fn into_iter(self) -> Records<'a> {
        self.records()
    }
}

impl<M: Mode> fmt::Debug for Batch<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

/// An iterator over the [`Record`]s of a [`Batch`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    records: slice::Iter<'a, *const sys::stackring_record>,
    definitions: Definitions<'a>,
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        // SAFETY: These are the current batch of the reader that has the definitions.
        self.records.find_map(|&record| unsafe { Record::new(record, self.definitions) })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.records.len()))
    }
}

impl FusedIterator for Records<'_> {}
