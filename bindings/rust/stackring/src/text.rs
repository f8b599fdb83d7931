//! Names and paths that come from profiled processes.

use std::borrow::Cow;
use std::ffi::{c_char, CStr, OsStr};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use stackring_sys as sys;

/// Untrusted text: it need not be UTF-8, and may hold control characters.
///
/// [`Display`](fmt::Display) is safe on a terminal, because it shows such bytes as `\xNN`. The
/// other conversions escape nothing. To keep text beyond its batch, [`ToOwned`] gives a
/// `Box<Text>`, and a map with such keys can be searched by `&Text`.
///
/// ```
/// # use std::ffi::CString;
/// # use stackring::Text;
/// let bytes = CString::new(b"caf\xe9\x1b[2J".to_vec())?;
/// let name = Text::new(&bytes);
/// assert_eq!(name.to_string(), r"caf\xe9\x1b[2J");
/// assert_eq!(name.to_str(), None);
/// # Ok::<(), std::ffi::NulError>(())
/// ```
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Text(CStr);

impl Text {
    /// Takes a C string as text.
    pub fn new(text: &CStr) -> &Self {
        // SAFETY: `Text` is a transparent wrapper.
        unsafe { &*(text as *const CStr as *const Self) }
    }

    /// # Safety
    ///
    /// `text` must be null, or a C string that is valid and unchanged for `'a`.
    pub(crate) unsafe fn from_ptr<'a>(text: *const c_char) -> Option<&'a Self> {
        // SAFETY: The caller's promise.
        (!text.is_null()).then(|| Self::new(unsafe { CStr::from_ptr(text) }))
    }

    /// Its bytes, of which none is zero.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.to_bytes()
    }

    /// Its bytes as a path. It is a path in the profiled process's view of the file system.
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.as_bytes()))
    }

    /// The text, if it is UTF-8.
    pub fn to_str(&self) -> Option<&str> {
        self.0.to_str().ok()
    }

    /// The text, with U+FFFD for what is not UTF-8.
    pub fn to_string_lossy(&self) -> Cow<'_, str> {
        self.0.to_string_lossy()
    }

    fn escaped(&self) -> Cow<'_, str> {
        if self.as_bytes().iter().all(|byte| matches!(byte, b' '..=b'~')) {
            return self.to_string_lossy();
        }

        let mut buffer = vec![0u8; r"\xNN".len() * self.as_bytes().len() + 1];
        // SAFETY: The library writes a terminated string, within the size that it is given.
        let escaped = unsafe {
            let start = buffer.as_mut_ptr().cast();
            CStr::from_ptr(sys::stackring_escape(self.0.as_ptr(), start, buffer.len()))
        };
        escaped.to_string_lossy().into_owned().into()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.escaped())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Default for &Text {
    fn default() -> Self {
        Text::new(Default::default())
    }
}

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl PartialEq<str> for Text {
    fn eq(&self, other: &str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl ToOwned for Text {
    type Owned = Box<Self>;

    fn to_owned(&self) -> Box<Self> {
        // SAFETY: `Text` is a transparent wrapper, so the allocation's layout is the same.
        unsafe { Box::from_raw(Box::into_raw(Box::<CStr>::from(&self.0)) as *mut Self) }
    }
}

impl Clone for Box<Text> {
    fn clone(&self) -> Self {
        Text::to_owned(self)
    }
}
