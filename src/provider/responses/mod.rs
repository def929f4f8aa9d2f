//! OpenAI's Responses API.

mod decode;
mod encode;

use super::encode::{Encoded, history, media, prefix::Prefix};
use super::{api::ModelApi, decode::ReplyParser, target::Target};
use crate::protocol::{Media, ModelRequest, Result};
use std::borrow::Cow;

pub struct Responses;

impl ModelApi for Responses {
    fn path(&self, base: &str) -> String {
        format!("{base}/responses")
    }

    fn encode(&self, target: Target, request: &ModelRequest, prefix: &mut Prefix) -> Result<Encoded> {
        encode::encode(target, request, prefix)
    }

    fn parser(&self) -> Box<dyn ReplyParser> {
        Box::<decode::Parser>::default()
    }

    fn accepts_file(&self, _: Target, file: &Media) -> bool {
        let mime = file.essence();
        media::is_pdf(file) || mime.starts_with("text/") || mime.contains("officedocument")
    }

    fn call_id<'a>(&self, _: Target, id: &'a str) -> Cow<'a, str> {
        history::id_or_digest(id, id.len() <= 64)
    }
}
