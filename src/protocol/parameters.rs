//! A tool's JSON Schema. It is sent with every request and compared with the last one sent, so it keeps its text.

use super::Dict;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use std::ops::Deref;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Dict")]
pub struct Parameters {
    schema: Dict,
    json: Box<RawValue>,
}

impl From<Dict> for Parameters {
    fn from(schema: Dict) -> Self {
        Self { json: to_raw_value(&schema).unwrap_or_default(), schema }
    }
}

impl Deref for Parameters {
    type Target = Dict;

    fn deref(&self) -> &Dict {
        &self.schema
    }
}

impl Serialize for Parameters {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl Parameters {
    /// Says whether the keys are in the same order too, which `==` does not ask.
    pub fn has_same_text(&self, other: &Self) -> bool {
        self.json.get() == other.json.get()
    }
}

impl PartialEq for Parameters {
    fn eq(&self, other: &Self) -> bool {
        self.has_same_text(other) || self.schema == other.schema
    }
}

impl Eq for Parameters {}
