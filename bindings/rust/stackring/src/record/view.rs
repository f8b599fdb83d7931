//! What all records share: a head, attributes, and the definitions that their ids refer to.

use std::ptr::NonNull;

use stackring_sys as sys;

use super::Definitions;
use crate::ffi::array;
use crate::Text;

/// A checked record whose head is an `H`.
///
/// It is a pointer because a reference to the head would not cover the frames and attributes.
#[derive(Clone, Copy)]
pub(crate) struct View<'a, H> {
    head: NonNull<H>,
    pub(super) definitions: Definitions<'a>,
}

impl<'a, H: Copy + 'a> View<'a, H> {
    /// # Safety
    ///
    /// `head` must be null, or a record of `H`'s type from the reader that has `definitions`: in
    /// its current batch, or one that it has just looked up.
    #[inline]
    pub(crate) unsafe fn new(head: *const H, definitions: Definitions<'a>) -> Option<Self> {
        NonNull::new(head.cast_mut()).map(|head| Self { head, definitions })
    }

    #[inline]
    pub(super) fn as_ptr(self) -> *const H {
        self.head.as_ptr()
    }

    #[inline]
    pub(super) fn head(self) -> &'a H {
        // SAFETY: The record stays as it is until the next read, which cannot come during `'a`.
        unsafe { self.head.as_ref() }
    }

    /// The value of an attribute.
    pub(super) fn bytes(self, attribute: u16) -> Option<&'a [u8]> {
        let mut size = 0;

        // SAFETY: The value is within the record.
        unsafe {
            let value = sys::stackring_record_attribute(self.as_ptr().cast(), attribute, &mut size);
            (!value.is_null()).then(|| array(value.cast(), size))
        }
    }

    /// An attribute of `N` bytes. One that is too short counts as absent.
    pub(super) fn fixed<const N: usize>(self, attribute: u16) -> Option<[u8; N]> {
        self.bytes(attribute)?.get(..N)?.try_into().ok()
    }

    pub(super) fn word(self, attribute: u16) -> Option<u64> {
        self.fixed(attribute).map(u64::from_le_bytes)
    }

    /// The whole words of an attribute, if there is one.
    pub(super) fn words(self, attribute: u16) -> &'a [u64] {
        let bytes = self.bytes(attribute).unwrap_or_default();

        // SAFETY: A value starts on a multiple of 8, and any 8 bytes are a word.
        unsafe { array(bytes.as_ptr().cast(), bytes.len() / 8) }
    }

    pub(super) fn text(self, attribute: u16) -> Option<&'a Text> {
        // SAFETY: The library gives only text that ends within the record.
        unsafe { Text::from_ptr(sys::stackring_record_text(self.as_ptr().cast(), attribute)) }
    }
}
