//! Talks to `stackring serve`.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;
use std::ptr;
use std::time::Duration;

use stackring_sys as sys;

use crate::ffi::{array, call, milliseconds, new_file, Handle, Strings};
use crate::{
    Connection, Event, EventId, Names, Reader, Result, Target, TargetId, TargetInfo, Text,
};

/// A connection to `stackring serve`, which samples on behalf of unprivileged programs.
///
/// Any client may [attach](Self::attach). The other requests are for the server's owner, and give
/// anyone else [`PermissionDenied`](crate::ErrorKind::PermissionDenied). Each waits for the reply,
/// for up to 30 seconds. Readers, events and most targets outlast the connection.
///
/// ```
/// # use stackring::{Client, Target};
/// # if !testkit::can_sample() { return Ok(()); }
/// # let (server, process) = (testkit::Server::start(), testkit::deep(3));
/// # let (socket, pid) = (server.socket(), process.pid());
/// let mut client = Client::open(socket)?;
/// let mut reader = client.attach()?;
/// client.add_target(&Target::pid(pid))?;
///
/// while let Some(batch) = reader.read()? {
///     if let Some(sample) = batch.samples().next() {
///         println!("{} is running", sample.thread_name());
/// #       assert_eq!(sample.thread_name(), "deep");
///         break;
///     };
/// }
/// # Ok::<(), stackring::Error>(())
/// ```
#[derive(Debug)]
pub struct Client(Handle<sys::stackring_client>);

impl Client {
    /// Connects to the server's Unix socket.
    ///
    /// Connect only to a server that you trust as you would a library. Its records are checked,
    /// but then used in place, in memory that it could still write to.
    pub fn open(socket: impl AsRef<Path>) -> Result<Self> {
        Self::open_with_timeout(socket, Duration::ZERO)
    }

    /// The same, with another limit than 30 seconds on each wait for the server.
    pub fn open_with_timeout(socket: impl AsRef<Path>, timeout: Duration) -> Result<Self> {
        let mut strings = Strings::default();
        let socket = strings.add(socket.as_ref())?;

        // SAFETY: These are the client's own calls, and `strings` outlives the first.
        let handle = unsafe {
            Handle::open(
                |client, error| {
                    sys::stackring_client_open_with_timeout(
                        socket,
                        milliseconds(timeout),
                        client,
                        error,
                    )
                },
                sys::stackring_client_close,
            )
        };
        handle.map(Self)
    }

    /// Opens a reader on a new ring of its own, of 4 MiB.
    pub fn attach(&mut self) -> Result<Reader> {
        self.attach_with_size(0)
    }

    /// The same, with at least `ring_size` bytes: up to 16 MiB, or 1 GiB for the owner.
    pub fn attach_with_size(&mut self, ring_size: u64) -> Result<Reader> {
        let client = self.0.as_ptr();

        // SAFETY: The client is open, and the call makes a reader that does not depend on it.
        unsafe {
            Reader::new(None, |reader, error| {
                sys::stackring_client_attach(client, ring_size, reader, error)
            })
        }
    }

    /// Opens a reader on a ring that has a name, and outlives its reader. If this user has had one
    /// of that name, the stream goes on from its last [`Reader::commit`]: each sample since then is
    /// delivered again, or counted as lost. `ring_size` may be 0.
    pub fn resume(&mut self, name: &str, ring_size: u64) -> Result<Reader> {
        let (client, mut strings) = (self.0.as_ptr(), Strings::default());
        let name = strings.add(name)?;

        // SAFETY: The client is open, and the call makes a reader that does not depend on it.
        unsafe {
            Reader::new(None, |reader, error| {
                sys::stackring_client_resume(client, name, ring_size, reader, error)
            })
        }
    }

    /// Ends this user's ring of that name, and frees what the server keeps for it.
    pub fn forget_ring(&mut self, name: &str) -> Result<()> {
        let mut strings = Strings::default();
        let name = strings.add(name)?;

        // SAFETY: The client is open, and `strings` outlives the call.
        call(|error| unsafe { sys::stackring_client_forget_ring(self.0.as_ptr(), name, error) })
            .map(drop)
    }

    /// Adds a target, at once. A pid is in the server's namespace, and a path must be absolute.
    pub fn add_target(&mut self, target: &Target) -> Result<TargetId> {
        let mut strings = Strings::default();
        let options = target.options(&mut strings)?;

        // SAFETY: The client is open, and `strings` outlives the call.
        call(|error| unsafe { sys::stackring_client_add_target(self.0.as_ptr(), &options, error) })
            .map(TargetId)
    }

    /// Removes a target.
    pub fn remove_target(&mut self, id: TargetId) -> Result<()> {
        let id = id.0 as c_int;

        // SAFETY: The client is open.
        call(|error| unsafe { sys::stackring_client_remove_target(self.0.as_ptr(), id, error) })
            .map(drop)
    }

    /// Turns an event on, or changes its rate.
    pub fn enable_event(&mut self, event: &Event) -> Result<EventId> {
        let mut strings = Strings::default();
        let options = event.options(&mut strings)?;

        // SAFETY: The client is open, and `strings` outlives the call.
        call(|error| unsafe {
            sys::stackring_client_enable_event(self.0.as_ptr(), &options, error)
        })
        .map(|id| EventId(id as u16))
    }

    /// Lists the targets.
    pub fn targets(&mut self) -> Result<Vec<TargetInfo>> {
        // SAFETY: The client is open, and `info` states its size.
        TargetInfo::list(|after, info, error| unsafe {
            sys::stackring_client_next_target(self.0.as_ptr(), after, info, error)
        })
    }

    /// Ends a target's [own setting](Event::target) of an event.
    pub fn disable_target_event(&mut self, id: EventId, target: TargetId) -> Result<()> {
        // SAFETY: The client is open, and the ids are checked.
        call(|error| unsafe {
            sys::stackring_client_disable_target_event(
                self.0.as_ptr(),
                id.0.into(),
                target.0 as c_int,
                error,
            )
        })
        .map(drop)
    }

    /// A sampled module's file, for upload, by its [build id](crate::Location::build_id) or its hash.
    pub fn open_file(&mut self, id: &str) -> Result<File> {
        let mut strings = Strings::default();
        let id = strings.add(id)?;

        // SAFETY: The client is open, and `strings` outlives the call, which makes a descriptor.
        unsafe { new_file(|error| sys::stackring_client_open_file(self.0.as_ptr(), id, error)) }
    }

    /// Turns an event off for all targets.
    pub fn disable_event(&mut self, id: EventId) -> Result<()> {
        let id = id.0.into();

        // SAFETY: The client is open.
        call(|error| unsafe { sys::stackring_client_disable_event(self.0.as_ptr(), id, error) })
            .map(drop)
    }

    /// Lets a BPF program of your own ask for stacks, as a new event. Keep its maps open.
    pub fn connect(&mut self, connection: &Connection<'_>) -> Result<EventId> {
        let mut strings = Strings::default();
        let options = connection.options(&mut strings)?;

        // SAFETY: The client is open, and `strings` and the descriptors outlive the call.
        call(|error| unsafe { sys::stackring_client_connect(self.0.as_ptr(), &options, error) })
            .map(|id| EventId(id as u16))
    }

    /// Has samples carry the trace that this BPF map has for their thread; `None` ends that.
    ///
    /// The map is as for [`Sampler::set_trace_map`](crate::Sampler::set_trace_map).
    pub fn set_trace_map(&mut self, map: Option<BorrowedFd<'_>>) -> Result<()> {
        let fd = map.map_or(-1, |map| map.as_raw_fd());

        // SAFETY: The client is open, and so is the descriptor until the call returns.
        call(|error| unsafe { sys::stackring_client_set_trace_map(self.0.as_ptr(), fd, error) })
            .map(drop)
    }

    /// Chooses the names that go into every client's stream from now on.
    pub fn set_names(&mut self, names: Names) -> Result<()> {
        let names = names.to_c();

        // SAFETY: The client is open.
        call(|error| unsafe { sys::stackring_client_set_names(self.0.as_ptr(), names, error) })
            .map(drop)
    }

    /// Asks for a [watermark](crate::record::Watermark) later than now.
    pub fn flush(&mut self) -> Result<()> {
        // SAFETY: The client is open.
        call(|error| unsafe { sys::stackring_client_flush(self.0.as_ptr(), error) }).map(drop)
    }

    /// Ends every stream in good order, and then the server.
    pub fn stop(&mut self) -> Result<()> {
        // SAFETY: The client is open.
        call(|error| unsafe { sys::stackring_client_stop(self.0.as_ptr(), error) }).map(drop)
    }

    /// The server's counters by name, such as `taken` and `table_bytes`.
    pub fn counters(&mut self) -> Result<BTreeMap<String, u64>> {
        let (client, mut first) = (self.0.as_ptr(), ptr::null());
        // SAFETY: The client is open.
        let count =
            call(|error| unsafe { sys::stackring_client_counters(client, &mut first, error) })?;
        // SAFETY: They last until the client's next call.
        let counters = unsafe { array(first, count as usize) };
        let entry = |counter: &sys::stackring_counter| {
            // SAFETY: The library has terminated each name.
            let name = unsafe { Text::from_ptr(counter.name.as_ptr()) };
            (name.unwrap_or_default().to_string(), counter.value)
        };

        Ok(counters.iter().map(entry).collect())
    }
}
