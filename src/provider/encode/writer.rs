//! Writes JSON straight to bytes, so that a long history is copied once.

use super::history::essence;
use crate::protocol::{Dict, Media};
use serde::{Serialize, Serializer};

#[derive(Default)]
pub struct Writer {
    pub bytes: Vec<u8>,
}

impl Writer {
    fn separate(&mut self) {
        if !matches!(self.bytes.last(), None | Some(b'{' | b'[' | b':')) {
            self.bytes.push(b',');
        }
    }

    pub fn value(&mut self, value: impl Serialize) -> &mut Self {
        self.separate();
        // Neither a `Vec` nor any of our values can fail.
        serde_json::to_writer(&mut self.bytes, &value).ok();
        self
    }

    pub fn key(&mut self, key: &str) -> &mut Self {
        self.value(key).bytes.push(b':');
        self
    }

    pub fn field(&mut self, key: &str, value: impl Serialize) -> &mut Self {
        self.key(key).value(value)
    }

    pub fn optional(&mut self, key: &str, value: Option<impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.field(key, value),
            None => self,
        }
    }

    /// Starts an object with `{`, or a list with `[`.
    pub fn open(&mut self, bracket: u8) -> &mut Self {
        self.separate();
        self.bytes.push(bracket);
        self
    }

    pub fn close(&mut self, bracket: u8) -> &mut Self {
        self.bytes.push(bracket);
        self
    }

    pub fn object(&mut self) -> &mut Self {
        self.open(b'{')
    }

    /// Starts an object with its `type`.
    pub fn typed(&mut self, kind: &str) -> &mut Self {
        self.object().field("type", kind)
    }

    /// Ends an object.
    pub fn end(&mut self) -> &mut Self {
        self.close(b'}')
    }

    pub fn list<T>(&mut self, key: &str, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        self.key(key).open(b'[');
        items.into_iter().for_each(|item| write(self, item));
        self.close(b']');
    }

    /// Adds `settings`, and ends the body.
    pub fn finish(mut self, settings: &Dict) -> Vec<u8> {
        for (key, value) in settings {
            self.field(key, value);
        }
        self.end();
        self.bytes
    }
}

/// Serializes as a `data:` URL of the media, or else as its own URL.
pub struct UrlOf<'a>(pub &'a Media);

impl Serialize for UrlOf<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0.data {
            Some(data) => serializer.collect_str(&format_args!("data:{};base64,{data}", essence(self.0))),
            None => self.0.url.serialize(serializer),
        }
    }
}

/// Arguments as the JSON text that OpenAI's APIs take.
pub fn json_text(input: &Dict) -> String {
    serde_json::to_string(input).unwrap_or_default()
}
