//! The stream's enumerations.
//!
//! Each is a number with named values, not an `enum`: a stream from a later version may have more,
//! and they can still be told apart.

use std::fmt;

use stackring_sys as sys;

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident($int:ty) { $($(#[$about:meta])* $code:ident = $c:ident,)+ }) => {
        $(#[$doc])*
        ///
        /// It holds the number that SPEC.md gives it, and displays as its name there, or as
        /// `unknown` if it is from a later version.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $int);

        impl $name {
            $($(#[$about])* pub const $code: Self = Self(sys::$c);)+

            fn constant(self) -> Option<&'static str> {
                match self {
                    $(Self::$code => Some(stringify!($code)),)+
                    _ => None,
                }
            }

            /// Whether it is one of the constants here.
            pub fn is_known(self) -> bool {
                self.constant().is_some()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.constant().unwrap_or("unknown").to_ascii_lowercase())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.constant() {
                    Some(constant) => f.write_str(constant),
                    None => f.debug_tuple(stringify!($name)).field(&self.0).finish(),
                }
            }
        }
    };
}

include!("generated.rs");
