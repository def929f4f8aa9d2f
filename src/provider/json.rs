//! Reads a server's JSON in place, forgiving nulls and fields of an unexpected type.

use crate::protocol::{ErrorCode, Result};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer};
use serde_json::value::RawValue;
use std::{borrow::Cow, fmt, iter, marker::PhantomData};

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

    /// Whether it is a string with something in it.
    pub fn is_text(self) -> bool {
        !self.text().is_empty()
    }

    /// Whether it is more than padding.
    pub fn is_filled(self) -> bool {
        !matches!(self.raw(), "" | "\"\"" | "{}" | "[]" | "false")
    }

    /// A string's text; empty for anything else.
    pub fn text(self) -> Cow<'a, str> {
        match self.raw().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(plain) if !plain.as_bytes().contains(&b'\\') => plain.into(),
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
        if let &[digit @ b'0'..=b'9'] = self.raw().as_bytes() {
            return Some(u64::from(digit - b'0'));
        }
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

/// Objects that are read in the same pass as what holds them. A [`Field`] is scanned again when it is opened, which
/// counts for what comes with every token.
#[derive(Default)]
pub enum Nested<T> {
    Object(T),
    List(Vec<Self>),
    #[default]
    Other,
}

impl<T> Nested<T> {
    /// A list's objects, each with its place in it; none for anything else.
    pub fn objects(&self) -> impl Iterator<Item = (usize, &T)> {
        let items = if let Self::List(items) = self { &items[..] } else { &[] };
        items
            .iter()
            .enumerate()
            .filter_map(|(at, item)| if let Self::Object(it) = item { Some((at, it)) } else { None })
    }
}

impl<'a, T: Deserialize<'a>> Deserialize<'a> for Nested<T> {
    fn deserialize<D: Deserializer<'a>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(NestedVisitor(PhantomData))
    }
}

struct NestedVisitor<T>(PhantomData<T>);

macro_rules! pass_over {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Self::Value, E> {
            Ok(Nested::Other)
        }
    )*};
}

impl<'a, T: Deserialize<'a>> Visitor<'a> for NestedVisitor<T> {
    type Value = Nested<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    pass_over!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Nested::List)
    }

    fn visit_map<A: MapAccess<'a>>(self, entries: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries)).map(Nested::Object)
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
