//! The C library's conventions, each dealt with once: errors, handles, arrays and strings.

use std::ffi::{c_char, c_int, CString, OsStr};
use std::fs::File;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::ptr::{self, NonNull};
use std::time::Duration;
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

/// # Safety
///
/// The labels must be from the library, or laid out as it does, and unchanged for `'a`.
pub(crate) unsafe fn each_label<'a>(
    mut labels: sys::stackring_labels,
) -> impl Iterator<Item = (&'a Text, &'a Text)> {
    std::iter::from_fn(move || {
        let (mut key, mut value) = (ptr::null(), ptr::null());

        // SAFETY: The library gives only text that ends within the labels.
        unsafe {
            sys::stackring_labels_next(&mut labels, &mut key, &mut value)
                .then(|| Text::from_ptr(key).zip(Text::from_ptr(value)))?
        }
    })
}

/// Rounds up, because zero means something else to the library.
pub(crate) fn milliseconds(duration: Duration) -> u32 {
    duration.as_nanos().div_ceil(1_000_000).min(c_int::MAX as u128) as u32
}

/// Takes over the descriptor that a call returns.
///
/// # Safety
///
/// The descriptor must be new.
pub(crate) unsafe fn new_file(
    function: impl FnOnce(*mut sys::stackring_error) -> c_int,
) -> Result<File> {
    // SAFETY: The caller's promise.
    call(function).map(|fd| unsafe { File::from_raw_fd(fd as c_int) })
}

/// Keeps alive the C strings that arguments and options point to.
#[derive(Debug, Default)]
pub(crate) struct Strings(Vec<CString>, Vec<Vec<*const c_char>>);

// SAFETY: The pointers lead only into its own strings.
unsafe impl Send for Strings {}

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

    /// The same for an array.
    pub(crate) fn add_all(&mut self, texts: &[impl AsRef<OsStr>]) -> Result<*const *const c_char> {
        let array = texts.iter().map(|text| self.add(text)).collect::<Result<_>>()?;

        self.1.push(array);
        Ok(self.1[self.1.len() - 1].as_ptr())
    }

    /// The same for keys and values, which the library takes as `KEY=VALUE`.
    pub(crate) fn add_pairs(&mut self, pairs: &[(String, String)]) -> Result<*const *const c_char> {
        if let Some((key, _)) = pairs.iter().find(|(key, _)| key.contains('=')) {
            return Err(Error::new(
                libc::EINVAL,
                format!("the key {key:?} has '='; choose another"),
            ));
        }
        self.add_all(&Vec::from_iter(pairs.iter().map(|(key, value)| format!("{key}={value}"))))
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
