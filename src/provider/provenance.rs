//! The stored form of `provider_data`: a server's opaque data, tagged with who may be sent it again.

use super::{Api, target::Target};
use ring::digest::{Digest, SHA256, digest};
use serde_json::{Value, json};
use std::sync::OnceLock;

const VERSION: u64 = 1;

/// Where a reply came from.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    pub(super) api: Api,
    host: String,
    server: OnceLock<String>,
    model: String,
    /// A digest of all that came before the reply, on an API that binds thinking to it.
    pub(super) prefix: Option<String>,
}

impl Provenance {
    /// Gives the provenance of what `model` at `host` says.
    pub fn new(api: Api, host: &str, model: &str) -> Self {
        Self { api, host: host.to_owned(), server: OnceLock::new(), model: model.to_owned(), prefix: None }
    }

    /// Gives a digest of the host, so that a stored session does not name private machines. Most calls never need it.
    fn server(&self) -> &str {
        self.server.get_or_init(|| fingerprint(&self.host))
    }

    pub(super) fn of(target: Target) -> Self {
        Self::new(target.api, target.host, target.model)
    }

    pub(super) fn tag(&self, data: Value) -> Value {
        let mut tagged = json!({ "version": VERSION, "api": self.api, "server": self.server(), "model": self.model });
        if let Value::Object(tagged) = &mut tagged {
            tagged.extend(self.prefix.as_deref().map(|prefix| ("prefix".to_owned(), prefix.into())));
            tagged.insert("data".to_owned(), data);
        }
        tagged
    }

    /// Gives the data, if this server gave it through this API.
    pub(super) fn servers_own<'a>(&self, tagged: Option<&'a Value>) -> Option<&'a Value> {
        let tagged = tagged?;
        let same =
            tagged["version"] == VERSION && tagged["api"] == json!(self.api) && tagged["server"] == self.server();
        same.then(|| &tagged["data"])
    }

    /// Gives the data, if this very model gave it.
    pub(super) fn models_own<'a>(&self, tagged: Option<&'a Value>) -> Option<&'a Value> {
        self.servers_own(tagged.filter(|tagged| tagged["model"] == self.model))
    }

    /// Gives the data, if this very model gave it after this very prefix. Claude's signatures are valid nowhere else.
    pub(super) fn prefixes_own<'a>(&self, tagged: Option<&'a Value>) -> Option<&'a Value> {
        self.models_own(tagged.filter(|tagged| tagged["prefix"].as_str() == self.prefix.as_deref()))
    }
}

/// Gives 24 hex digits that stand for `text`.
pub fn fingerprint(text: &str) -> String {
    short_hex(digest(&SHA256, text.as_bytes()))
}

pub fn short_hex(digest: Digest) -> String {
    let nibbles = digest.as_ref().iter().take(12).flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)).collect()
}
