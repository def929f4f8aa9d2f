//! JSON on its way in and out. What comes in is bounded, so that a record which contains it can be read back.

use super::{Dict, ErrorCode, Result, limits};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use std::{fmt, io};

/// `Value` parses the string under such a key as JSON, to any depth, whenever it is read.
const RESERVED_KEY: &str = "$serde_json::private::";
/// The most levels that our own types wrap around a user's value.
const ENVELOPE_LEVELS: usize = 12;

/// Writes one of our own types. Their keys are all strings, so this cannot fail.
pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Gives the length of what [`to_json`] would write.
pub fn json_size(value: &impl serde::Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(0, |()| counter.0)
}

/// Reads what `JSON.stringify` wrote. `what` starts an error's sentence.
pub fn from_json<T: DeserializeOwned>(what: &str, json: &str) -> Result<T> {
    let invalid = |why: &dyn fmt::Display| ErrorCode::InvalidArgument.error(format!("{what} is not valid: {why}."));
    let (mut rest, mut depth) = (json, 0usize);
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'"' | b'[' | b'{' | b']' | b'}')) {
        let mark = rest.as_bytes()[at];
        rest = &rest[at + 1..];
        match mark {
            b'"' => {
                let is_reserved = rest.starts_with(RESERVED_KEY);
                rest = after_string(rest);
                if is_reserved && rest.starts_with(':') {
                    return Err(invalid(&format!("keys that start with {RESERVED_KEY} are reserved. Rename it")));
                }
            }
            b'[' | b'{' => {
                depth += 1;
                limits::NESTING.check(what, depth.saturating_sub(ENVELOPE_LEVELS))?;
            }
            _ => depth = depth.saturating_sub(1),
        }
    }
    serde_json::from_str(json).map_err(|error| invalid(&error))
}

pub(super) fn after_string(mut text: &str) -> &str {
    while let Some((before, after)) = text.split_once('"') {
        if before.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 0 {
            return after;
        }
        text = after;
    }
    ""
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
            if key.starts_with(RESERVED_KEY) {
                return Err(A::Error::custom("a reserved key"));
            }
            dict.insert(key, entries.next_value_seed(inner)?);
        }
        Ok(dict.into())
    }
}
