//! Reads a server's JSON in place, forgiving nulls and fields of an unexpected type.

use crate::protocol::{Dict, ErrorCode, Result};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};
use std::{borrow::Cow, fmt};

/// Declares the fields that we read from an object. Each is a [`Field`], and the rest are skipped.
macro_rules! fields {
    ($($name:ident { $($field:ident),* $(,)? })*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct $name<'a> {
            $(#[serde(borrow)] $field: $crate::provider::json::Field<'a>,)*
        }
    )*};
}
pub(super) use fields;

/// A JSON value that is not parsed yet, or nothing if it was null or missing.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Field<'a> {
    pub fn raw(self) -> &'a str {
        self.0.map_or("", RawValue::get)
    }

    pub fn is_object(self) -> bool {
        self.raw().starts_with('{')
    }

    /// Whether it is more than padding.
    pub fn is_filled(self) -> bool {
        !matches!(self.raw(), "" | "\"\"" | "{}" | "[]" | "false")
    }

    /// A string's text; empty for anything else.
    pub fn text(self) -> Cow<'a, str> {
        match self.raw().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(plain) if !plain.contains('\\') => plain.into(),
            Some(_) => serde_json::from_str::<String>(self.raw()).unwrap_or_default().into(),
            None => "".into(),
        }
    }

    /// A string's text, or the JSON of any other value.
    pub fn text_or_json(self) -> Cow<'a, str> {
        if self.raw().starts_with('"') { self.text() } else { self.raw().into() }
    }

    /// A count, which may be written as `7`, `7.0` or `"7"`.
    pub fn number(self) -> Option<u64> {
        // Counts cross to JavaScript, whose integers end here.
        const MAX: f64 = (1u64 << 53) as f64;
        let number: f64 = self.raw().trim_matches('"').parse().ok()?;
        (0.0..MAX).contains(&number).then_some(number as u64)
    }

    /// A list's items; none for anything else.
    pub fn items(self) -> Vec<Self> {
        if self.raw().starts_with('[') { serde_json::from_str(self.raw()).unwrap_or_default() } else { Vec::new() }
    }

    /// An object's fields; all empty for anything else.
    pub fn object<T: Default + Deserialize<'a>>(self) -> Result<T> {
        if self.is_object() { parse(self.raw()) } else { Ok(T::default()) }
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    // The parser's own message may quote the server, and so a secret.
    serde_json::from_str(json).map_err(|error| {
        let column = error.column();
        ErrorCode::BadStream.error(format!(
            "The model server sent malformed JSON (at column {column}). Try again, and check any proxy on the way."
        ))
    })
}

/// Parses a value that will be stored, and so must have at most `levels` of nesting.
pub fn parse_shallow(json: &str, levels: usize) -> serde_json::Result<Value> {
    let mut parser = serde_json::Deserializer::from_str(json);
    let value = Shallow(levels).deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

#[derive(Clone, Copy)]
struct Shallow(usize);

impl Shallow {
    fn inner<E: serde::de::Error>(self) -> Result<Self, E> {
        self.0.checked_sub(1).map(Self).ok_or_else(|| E::custom("over the limit on JSON nesting"))
    }
}

impl<'de> DeserializeSeed<'de> for Shallow {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Shallow {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        let mut dict = Dict::new();
        while let Some(key) = entries.next_key::<String>()? {
            // `Value` parses the string under this key as JSON, to any depth, whenever it is read back.
            if key.starts_with("$serde_json::private::") {
                return Err(A::Error::custom("a reserved key"));
            }
            dict.insert(key, entries.next_value_seed(inner)?);
        }
        Ok(dict.into())
    }
}
