//! `<stackring/server.h>`

use std::ffi::{c_char, c_int};

use crate::{stackring_error, stackring_record, stackring_sampler, stackring_symbolizer};

opaque!(stackring_server);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_server_options {
    pub size: usize,
    pub socket_path: *const c_char,
    pub owner: *const c_char,
    pub group: *const c_char,
    pub names: u32,
}

extern "C" {
    pub fn stackring_server_open(
        options: *const stackring_server_options,
        server: *mut *mut stackring_server,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_server_start(
        server: *mut stackring_server,
        sampler: *mut stackring_sampler,
        symbolizer: *mut stackring_symbolizer,
    );
    pub fn stackring_server_fd(server: *const stackring_server) -> c_int;
    pub fn stackring_server_poll(server: *mut stackring_server);
    pub fn stackring_server_write(
        server: *mut stackring_server,
        records: *const *const stackring_record,
        count: usize,
    );
    pub fn stackring_server_close(server: *mut stackring_server);
}
