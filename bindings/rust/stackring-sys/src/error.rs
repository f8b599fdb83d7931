//! `<stackring/error.h>`

use std::ffi::{c_char, c_int};

pub const STACKRING_VERSION: &str = "1.0.0";

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_error {
    pub code: c_int,
    pub message: [c_char; 508],
}
