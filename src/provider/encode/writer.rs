//! Writes JSON straight to bytes, so that a long history is copied once.

use super::prefix::Prefix;
use crate::protocol::{Dict, ModelRequest, to_json};
use serde::Serialize;

/// A message takes about this much beside its content.
const MESSAGE_BYTES: usize = 160;
/// The fast escaper reserves six times a text's length, which is too much from here on.
const LONG_TEXT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Writer {
    pub bytes: Vec<u8>,
}

impl Writer {
    /// Reserves room for the whole request, since growing would copy the history again. The size is rounded up so that
    /// a session's growing requests reuse one block of memory, which the allocator need not map afresh.
    pub fn sized_for(request: &ModelRequest, prefix: &Prefix) -> Self {
        let content = super::content_bytes(request, prefix);
        let size = content + content / 16 + (request.messages.len() - prefix.message_count() + 8) * MESSAGE_BYTES;
        Self { bytes: Vec::with_capacity(size.next_power_of_two()) }
    }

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
        self.string(key).bytes.push(b':');
        self
    }

    /// Does what `field` does, several times as fast on long text, which is most of each request.
    pub fn text(&mut self, key: &str, text: impl AsRef<str>) -> &mut Self {
        self.key(key).string(text.as_ref())
    }

    /// Writes arguments as the JSON text that OpenAI's APIs take.
    pub fn json_text(&mut self, key: &str, arguments: &Dict) -> &mut Self {
        self.text(key, to_json(arguments))
    }

    fn string(&mut self, text: &str) -> &mut Self {
        if text.len() > LONG_TEXT_BYTES {
            return self.value(text);
        }
        self.separate();
        json_escape_simd::escape_into(text, &mut self.bytes);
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
        self.object().text("type", kind)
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

#[cfg(test)]
mod tests {
    use super::Writer;

    #[test]
    fn text_is_escaped_as_serde_json_does_it_wherever_a_character_falls() {
        for character in ('\0'..='\u{ff}').chain(['\u{2028}', '🦀']) {
            for before in 0..40 {
                let text = format!("{}{character}{}{character}", "a".repeat(before), "b".repeat(40 - before));
                let (mut ours, mut serdes) = (Writer::default(), Writer::default());
                assert_eq!(ours.string(&text).bytes, serdes.value(&text).bytes, "{text:?}");
            }
        }
    }
}
