//! Methods that differ only in a name and a type.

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

/// Implements the methods of a record's view. After `=`, each says where its value comes from: a
/// field of the head, a definition whose id is in such a field, a flag or an attribute.
macro_rules! accessors {
    ($($(#[$doc:meta])* pub fn $name:ident(self) -> $type:ty = $how:ident($($what:ident),+);)+) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(self) -> $type {
            accessors!(@$how self.0, $($what),+)
        }
    )+};
    (@field $view:expr, $field:ident) => { $view.head().$field };
    (@field $view:expr, $field:ident, $wrapper:ident) => { $wrapper($view.head().$field) };
    (@definition $view:expr, $kind:ident, $id:ident) => { $view.definitions.$kind($view.head().$id) };
    (@flag $view:expr, $flag:ident) => { $view.head().flags & sys::$flag != 0 };
    (@$method:ident $view:expr, $attribute:ident) => { $view.$method(sys::$attribute) };
}

/// Implements the methods of a builder that each set the field of their own name.
macro_rules! setters {
    ($($(#[$doc:meta])* pub fn $name:ident(self, $field:ident: $type:ty) -> Self;)+) => {$(
        $(#[$doc])*
        pub fn $name(self, $field: $type) -> Self {
            Self { $field, ..self }
        }
    )+};
}

pub(crate) use {accessors, debug_by, setters};
