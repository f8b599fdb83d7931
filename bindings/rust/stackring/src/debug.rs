//! `Debug` for views, whose fields are only pointers.

/// Implements `Debug` by showing what some accessors return.
macro_rules! debug_by {
    ($name:ident: $($accessor:ident),+) => {
        impl std::fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))
                    $(.field(stringify!($accessor), &self.$accessor()))+
                    .finish_non_exhaustive()
            }
        }
    };
}

pub(crate) use debug_by;
