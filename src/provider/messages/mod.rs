//! Anthropic's Messages API.

mod decode;
mod encode;
mod server_state;
mod settings;

use super::encode::{Encoded, history, media, prefix::Prefix};
use super::{api::ModelApi, decode::ReplyParser, target::Target};
use crate::protocol::{Media, ModelRequest, Result};
use std::borrow::Cow;

pub struct Messages;

impl ModelApi for Messages {
    fn path(&self, base: &str) -> String {
        format!("{}/v1/messages", base.strip_suffix("/v1").unwrap_or(base))
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-api-key", "")
    }

    fn required_headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn encode(&self, target: Target, request: &ModelRequest, prefix: &mut Prefix) -> Result<Encoded> {
        Ok(encode::encode(target, request, prefix))
    }

    fn parser(&self) -> Box<dyn ReplyParser> {
        Box::<decode::Parser>::default()
    }

    fn accepts_file(&self, _: Target, file: &Media) -> bool {
        media::is_pdf(file)
    }

    fn call_id<'a>(&self, _: Target, id: &'a str) -> Cow<'a, str> {
        history::id_or_digest(id, id.chars().all(history::is_name_char))
    }

    fn has_system_role(&self) -> bool {
        false
    }

    fn has_error_flag(&self) -> bool {
        true
    }
}
