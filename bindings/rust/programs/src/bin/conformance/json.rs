//! Just enough JSON to print.

use std::fmt::{self, Display};

use stackring::Text;

/// A value, already encoded.
pub struct Json(String);

impl Json {
    pub fn string(text: impl Display) -> Self {
        let mut encoded = String::from('"');

        for c in text.to_string().chars() {
            match c {
                '"' | '\\' | '\0'..='\x1f' => encoded += &format!("\\u{:04x}", u32::from(c)),
                _ => encoded.push(c),
            }
        }
        Self(encoded + "\"")
    }

    pub fn object<K: Display>(members: impl IntoIterator<Item = (K, Json)>) -> Self {
        let encode = |(key, value)| format!("{}:{value}", Self::string(key));

        Self(format!("{{{}}}", members.into_iter().map(encode).collect::<Vec<_>>().join(",")))
    }
}

impl Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromIterator<Json> for Json {
    fn from_iter<I: IntoIterator<Item = Json>>(items: I) -> Self {
        Self(format!("[{}]", items.into_iter().map(|item| item.0).collect::<Vec<_>>().join(",")))
    }
}

impl From<&Text> for Json {
    fn from(text: &Text) -> Self {
        Self::string(text.to_string_lossy())
    }
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self("null".into()), T::into)
    }
}

macro_rules! from_literals {
    ($($type:ty),+) => {$(
        impl From<$type> for Json {
            fn from(value: $type) -> Self {
                Self(value.to_string())
            }
        }
    )+};
}

from_literals!(bool, u8, u16, u32, u64);

/// An object whose values are anything that converts to [`Json`].
macro_rules! object {
    ($($key:literal: $value:expr,)+) => {
        Json::object([$(($key, Json::from($value))),+])
    };
}

pub(crate) use object;
