//! `<stackring/table.h>`

use std::ffi::{c_char, c_int};

use libc::FILE;

use crate::stackring_error;

opaque!(stackring_table);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_table_stats {
    pub size: usize,
    pub rows: u64,
    pub merged_rows: u64,
    pub rules: u64,
    pub bytes: u64,
    pub unsupported_rows: u64,
    pub sampler_rows: u64,
    pub inferred_rows: u64,
    pub damaged_entries: u64,
}

extern "C" {
    pub fn stackring_table_open(
        path: *const c_char,
        table: *mut *mut stackring_table,
        error: *mut stackring_error,
    ) -> c_int;
    pub fn stackring_table_close(table: *mut stackring_table);
    pub fn stackring_table_stats(table: *const stackring_table, stats: *mut stackring_table_stats);
    pub fn stackring_table_print(table: *const stackring_table, out: *mut FILE);
}
