//! The C library's conventions, each dealt with once: errors, handles, arrays and strings.

use std::ffi::{c_char, c_int, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{self, NonNull};
use std::{fmt, slice};

use stackring_sys as sys;

use crate::{Error, Result, Text};

/// Makes a call that returns a count or an id, or fills in an error.
pub(crate) fn call(function: impl FnOnce(*mut sys::stackring_error) -> c_int) -> Result<u32> {
    let mut error = sys::stackring_error { code: 0, message: [0; 508] };
    let result = function(&mut error);

    u32::try_from(result).map_err(|_| {
        // SAFETY: The message began as zeros, and the library terminates what it writes.
        let message = unsafe { Text::from_ptr(error.message.as_ptr()) }.unwrap_or_default();
        Error::new(-result, message.to_string_lossy())
    })
}

/// Owns a C object, and closes it.
pub(crate) struct Handle<T> {
    object: NonNull<T>,
    close: unsafe extern "C" fn(*mut T),
}

// SAFETY: error.h lets any thread use a handle, one at a time. For that reason it is not `Sync`.
unsafe impl<T> Send for Handle<T> {}

impl<T> Handle<T> {
    /// # Safety
    ///
    /// If `open` succeeds, it must store an object of the library that `close` frees.
    pub(crate) unsafe fn open(
        open: impl FnOnce(*mut *mut T, *mut sys::stackring_error) -> c_int,
        close: unsafe extern "C" fn(*mut T),
    ) -> Result<Self> {
        let mut object = ptr::null_mut();

        call(|error| open(&mut object, error))?;
        Ok(Self {
            object: NonNull::new(object).expect("a call that succeeds gives a handle"),
            close,
        })
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut T {
        self.object.as_ptr()
    }

    /// Leaves it to the caller to close the object.
    pub(crate) fn into_raw(self) -> *mut T {
        std::mem::ManuallyDrop::new(self).as_ptr()
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: `open` paired the object with this function, and nothing else closes it.
        unsafe { (self.close)(self.as_ptr()) }
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

/// Like [`slice::from_raw_parts`], but an empty C array may be null.
///
/// # Safety
///
/// Unless `count` is 0, the elements must be valid and unchanged for `'a`.
pub(crate) unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: The caller's promise.
    unsafe { slice::from_raw_parts(first, count) }
}

/// Keeps alive the C strings that arguments and options point to.
#[derive(Debug, Default)]
pub(crate) struct Strings(Vec<CString>);

impl Strings {
    /// A copy of `text`, which stays where it is until `self` is dropped.
    pub(crate) fn add(&mut self, text: impl AsRef<OsStr>) -> Result<*const c_char> {
        let text = text.as_ref();
        let copy = CString::new(text.as_bytes()).map_err(|_| {
            Error::new(libc::EINVAL, format!("{text:?} has a zero byte; remove it"))
        })?;

        self.0.push(copy);
        Ok(self.0[self.0.len() - 1].as_ptr())
    }

    /// The same, or null for none.
    pub(crate) fn add_optional(
        &mut self,
        text: Option<impl AsRef<OsStr>>,
    ) -> Result<*const c_char> {
        text.map_or(Ok(ptr::null()), |text| self.add(text))
    }

    pub(crate) fn add_all(&mut self, texts: &[impl AsRef<OsStr>]) -> Result<Vec<*const c_char>> {
        texts.iter().map(|text| self.add(text)).collect()
    }
}

/// `flag` if `on`, and otherwise no bits.
pub(crate) fn flag_if<T: Default>(on: bool, flag: T) -> T {
    if on {
        flag
    } else {
        T::default()
    }
}
