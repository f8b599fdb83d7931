//! `<stackring/doctor.h>`

use std::ffi::{c_char, c_int, c_void};

use crate::{stackring_error, stackring_sampler_options};

// enum stackring_health
pub const STACKRING_HEALTH_OK: u32 = 0;
pub const STACKRING_HEALTH_LIMITED: u32 = 1;
pub const STACKRING_HEALTH_BROKEN: u32 = 2;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_finding {
    pub name: *const c_char,
    pub health: u32,
    pub detail: *const c_char,
    pub remedy: *const c_char,
}

extern "C" {
    pub fn stackring_doctor(
        options: *const stackring_sampler_options,
        report: Option<unsafe extern "C" fn(*mut c_void, *const stackring_finding)>,
        context: *mut c_void,
        error: *mut stackring_error,
    ) -> c_int;
}
