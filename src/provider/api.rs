//! The trait that each model API implements. The defaults are those of OpenAI's APIs, which most servers copy.

use super::encode::{Encoded, prefix::Prefix};
use super::{decode::ReplyParser, target::Target};
use crate::protocol::{Media, ModelRequest, Result};
use std::borrow::Cow;

pub trait ModelApi: Sync {
    /// Gives a request's path. `base` is the path of `baseURL`, without a closing slash.
    fn path(&self, base: &str) -> String;

    /// Gives the name of the header that carries the key, and the text that goes before the key.
    fn key_header(&self) -> (&'static str, &'static str) {
        ("authorization", "Bearer ")
    }

    /// Gives the headers that the API requires on every request.
    fn required_headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Writes a request's body. The same request must always give the same bytes, so that prompt caches hit.
    /// The history goes through `prefix`, which has as much of it as an earlier request encoded.
    fn encode(&self, target: Target, request: &ModelRequest, prefix: &mut Prefix) -> Result<Encoded>;

    /// Makes a parser for one reply.
    fn parser(&self) -> Box<dyn ReplyParser>;

    /// Says whether the API takes this attachment, which is neither an image nor text.
    fn accepts_file(&self, target: Target, media: &Media) -> bool;

    /// Gives the id itself if the target accepts it, or else one that depends on that id alone.
    fn call_id<'a>(&self, target: Target, id: &'a str) -> Cow<'a, str>;

    /// Says whether a message in the history may have the role `system`.
    fn has_system_role(&self) -> bool {
        true
    }

    /// Says whether a tool's result has a field that marks it as failed.
    fn has_error_flag(&self) -> bool {
        false
    }
}
