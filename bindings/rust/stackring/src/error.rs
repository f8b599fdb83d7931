//! The one error type.

use std::{error, fmt, io};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It displays as one printable line: the cause, then the remedy.
///
/// ```
/// use stackring::{ErrorKind, Reader};
///
/// let error = Reader::open("/no/such.capture").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::NotFound);
/// assert_eq!(error.errno(), Some(libc::ENOENT));
/// assert!(error.to_string().starts_with("cannot open /no/such.capture"));
/// ```
#[derive(Debug)]
pub struct Error(Cause);

#[derive(Debug)]
enum Cause {
    Library { errno: i32, message: String },
    Io(io::Error),
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is no stream, or a record is damaged. All before that was read.
    Damaged,
    /// The stream stops short of its finish record: its server died, or a capture is incomplete.
    /// If the capture is still being written, read again later.
    CutShort,
    /// The stream has a version of the format that this library does not know.
    Version,
    /// The call needs a capability, access to a file, or to come from the server's owner.
    PermissionDenied,
    /// There is no such file, process, target or enabled event.
    NotFound,
    /// An argument or an option is impossible.
    InvalidInput,
    /// Anything else; see [`Error::errno`]. A later version may give such an error its own kind.
    Other,
}

impl Error {
    pub(crate) fn new(errno: i32, message: impl Into<String>) -> Self {
        Self(Cause::Library { errno, message: message.into() })
    }

    /// Its class.
    pub fn kind(&self) -> ErrorKind {
        match self.errno() {
            Some(libc::EBADMSG) => ErrorKind::Damaged,
            Some(libc::ENODATA) => ErrorKind::CutShort,
            Some(libc::EPROTONOSUPPORT) => ErrorKind::Version,
            Some(libc::EPERM | libc::EACCES) => ErrorKind::PermissionDenied,
            Some(libc::ENOENT | libc::ESRCH) => ErrorKind::NotFound,
            Some(libc::EINVAL | libc::ERANGE) => ErrorKind::InvalidInput,
            _ => ErrorKind::Other,
        }
    }

    /// Its positive `errno` value. Only the error of an [`io::Write`] can lack one.
    pub fn errno(&self) -> Option<i32> {
        match &self.0 {
            Cause::Library { errno, .. } => Some(*errno),
            Cause::Io(error) => error.raw_os_error(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Library { message, .. } => f.write_str(message),
            Cause::Io(error) => error.fmt(f),
        }
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        match &self.0 {
            Cause::Library { .. } => None,
            Cause::Io(error) => error.source(),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self(Cause::Io(error))
    }
}

/// Keeps the message, and gives back an [`io::Error`] as it came.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error.0 {
            Cause::Library { errno, .. } => Self::new(Self::from_raw_os_error(errno).kind(), error),
            Cause::Io(error) => error,
        }
    }
}
