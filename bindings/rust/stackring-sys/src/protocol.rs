//! `<stackring/protocol.h>`

use std::ffi::c_char;

use crate::stackring_record;

pub const STACKRING_MAX_MESSAGE: usize = 8192;

// enum stackring_message_type
pub const STACKRING_MESSAGE_REQUEST: u16 = 256;
pub const STACKRING_MESSAGE_REPLY: u16 = 257;

// enum stackring_operation
pub const STACKRING_OPERATION_ATTACH: u16 = 1;
pub const STACKRING_OPERATION_ADD_TARGET: u16 = 2;
pub const STACKRING_OPERATION_REMOVE_TARGET: u16 = 3;
pub const STACKRING_OPERATION_ENABLE_EVENT: u16 = 4;
pub const STACKRING_OPERATION_DISABLE_EVENT: u16 = 5;
pub const STACKRING_OPERATION_READ_COUNTERS: u16 = 6;
pub const STACKRING_OPERATION_SET_NAMES: u16 = 7;
pub const STACKRING_OPERATION_FLUSH: u16 = 8;
pub const STACKRING_OPERATION_STOP: u16 = 9;
pub const STACKRING_OPERATION_CONNECT: u16 = 10;
pub const STACKRING_OPERATION_SET_TRACE_MAP: u16 = 11;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_request {
    pub record: stackring_record,
    pub version: u16,
    pub operation: u16,
    pub amount: u64,
    pub id: u32,
    pub kind: u32,
    pub flags: u32,
    pub frequency: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_reply {
    pub record: stackring_record,
    pub error: u32,
    pub id: u32,
    pub page_size: u32,
    pub data_size: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_counter {
    pub name: [c_char; 32],
    pub value: u64,
}
