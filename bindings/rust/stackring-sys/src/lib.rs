//! Raw declarations of the stackring C library. Most programs want the `stackring` crate instead.
//!
//! Every item has its C name, and the header that declares it is its documentation. A constant has
//! the type of the field that holds it. The headers' inline functions and function-like macros
//! have no symbol to link to, and are left out.
//!
//! A struct that starts with `size` may gain fields, as it may in C. Name the fields that you need,
//! and end the literal with `..unsafe { std::mem::zeroed() }`.
//!
//! The build links the stackring that `pkg-config` finds. If there is none, or if
//! `STACKRING_NO_PKG_CONFIG` is set, it builds the C libraries of the checkout that it is in.

#![allow(missing_docs, non_camel_case_types)]

/// Declares a type that only the library can make, move or look into.
macro_rules! opaque {
    ($name:ident) => {
        #[repr(C)]
        #[derive(Debug)]
        pub struct $name {
            _data: [u8; 0],
            _marker: std::marker::PhantomData<(*mut u8, std::marker::PhantomPinned)>,
        }
    };
}

#[rustfmt::skip]
mod generated;

pub use generated::*;
