//! `<stackring/client.h>`

use std::ffi::{c_char, c_int};

use crate::{
    stackring_connection, stackring_counter, stackring_error, stackring_event_options,
    stackring_reader, stackring_target_options,
};

opaque!(stackring_client);

extern "C" {
    pub fn stackring_client_open(
        socket_path: *const c_char,
        client: *mut *mut stackring_client,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_close(client: *mut stackring_client);
    pub fn stackring_client_attach(
        client: *mut stackring_client,
        ring_size: u64,
        reader: *mut *mut stackring_reader,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_add_target(
        client: *mut stackring_client,
        options: *const stackring_target_options,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_remove_target(
        client: *mut stackring_client,
        id: c_int,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_enable_event(
        client: *mut stackring_client,
        options: *const stackring_event_options,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_disable_event(
        client: *mut stackring_client,
        id: c_int,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_connect(
        client: *mut stackring_client,
        connection: *const stackring_connection,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_set_trace_map(
        client: *mut stackring_client,
        map_fd: c_int,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_flush(
        client: *mut stackring_client,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_stop(
        client: *mut stackring_client,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_counters(
        client: *mut stackring_client,
        counters: *mut *const stackring_counter,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_client_set_names(
        client: *mut stackring_client,
        names: u32,
        error: *mut stackring_error,
    ) -> c_int;
}
