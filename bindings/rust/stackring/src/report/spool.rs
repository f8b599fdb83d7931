//! Carries what the library writes to a `FILE` over to an [`io::Write`].

use std::ffi::c_char;
use std::io::{self, Write};
use std::ptr::{self, NonNull};

use crate::ffi::array;

/// A `FILE` in memory.
///
/// The bytes are passed on between calls of the library, not from a callback, so that an error or
/// a panic of the `Write` never has to cross C frames.
#[derive(Debug)]
pub(super) struct Spool {
    file: NonNull<libc::FILE>,
    /// From a `Box`, but raw because the `FILE` writes to it.
    contents: *mut Contents,
}

struct Contents {
    bytes: *mut c_char,
    size: usize,
}

// SAFETY: It owns all that it points to, and a `FILE` is not tied to a thread.
unsafe impl Send for Spool {}

impl Spool {
    pub(super) fn open() -> io::Result<Self> {
        let contents = Box::into_raw(Box::new(Contents { bytes: ptr::null_mut(), size: 0 }));
        // SAFETY: Both fields stay where they are until the file has been closed.
        let file = unsafe {
            libc::open_memstream(
                ptr::addr_of_mut!((*contents).bytes),
                ptr::addr_of_mut!((*contents).size),
            )
        };

        NonNull::new(file).map(|file| Self { file, contents }).ok_or_else(|| {
            // SAFETY: Nothing else has the pointer.
            drop(unsafe { Box::from_raw(contents) });
            io::ErrorKind::OutOfMemory.into()
        })
    }

    pub(super) fn as_ptr(&self) -> *mut libc::FILE {
        self.file.as_ptr()
    }

    /// Moves all that has been written to `out`. After an error, none of it comes again.
    pub(super) fn drain(&mut self, out: &mut impl Write) -> io::Result<()> {
        // SAFETY: The file is open. Flushing sets the size to its position, and the bytes then
        // stay as they are until it is next used.
        unsafe {
            if libc::fflush(self.as_ptr()) != 0 {
                return Err(io::Error::last_os_error());
            }

            let result = out.write_all(array((*self.contents).bytes.cast(), (*self.contents).size));

            libc::fseek(self.as_ptr(), 0, libc::SEEK_SET);
            (*self.contents).size = 0;
            result
        }
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        // SAFETY: Closing the file leaves the bytes, which are from `malloc`, to its owner.
        unsafe {
            libc::fclose(self.as_ptr());
            libc::free(Box::from_raw(self.contents).bytes.cast());
        }
    }
}
