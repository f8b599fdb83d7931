//! `<stackring/writer.h>`

use std::ffi::c_int;

use crate::{stackring_error, stackring_reader, stackring_record, stackring_symbolizer};

opaque!(stackring_writer);

// enum stackring_names
pub const STACKRING_NAMES_FUNCTIONS: u32 = 0;
pub const STACKRING_NAMES_ALL: u32 = 1;
pub const STACKRING_NAMES_NONE: u32 = 2;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_writer_options {
    pub size: usize,
    pub names: u32,
    pub symbolizer: *mut stackring_symbolizer,
    pub max_memory: u64,
}

extern "C" {
    pub fn stackring_writer_open(
        fd: c_int,
        reader: *const stackring_reader,
        options: *const stackring_writer_options,
        writer: *mut *mut stackring_writer,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_writer_write(
        writer: *mut stackring_writer,
        records: *const *const stackring_record,
        count: usize,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_writer_size(writer: *const stackring_writer) -> u64;
    pub fn stackring_writer_finish(
        writer: *mut stackring_writer,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_writer_close(
        writer: *mut stackring_writer,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_symbolize_capture(
        reader: *mut stackring_reader,
        symbolizer: *mut stackring_symbolizer,
        fd: c_int,
        error: *mut stackring_error,
    ) -> c_int;
}
