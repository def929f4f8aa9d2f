//! Chat Completions, the API that OpenAI began and most servers speak.

mod decode;
mod encode;

use super::encode::{Encoded, history, media, prefix::Prefix, reasoning_effort, server_tools};
use super::{api::ModelApi, decode::ReplyParser, provenance::fingerprint, target::Target};
use crate::protocol::{Media, ModelRequest, Result};
use std::borrow::Cow;

pub struct Chat;

impl ModelApi for Chat {
    fn path(&self, base: &str) -> String {
        format!("{base}/chat/completions")
    }

    fn encode(&self, target: Target, request: &ModelRequest, prefix: &mut Prefix) -> Result<Encoded> {
        Ok(encode::encode(target, request, prefix))
    }

    fn parser(&self) -> Box<dyn ReplyParser> {
        Box::<decode::Parser>::default()
    }

    fn accepts_file(&self, target: Target, file: &Media) -> bool {
        // Of OpenAI's models, only those that are named for it take audio.
        let hears = target.version_in("gpt-").or(target.version_in("o")).is_none() || target.model.contains("audio");
        file.data.is_some() && (media::is_pdf(file) || (hears && encode::audio_format(file).is_some()))
    }

    fn call_id<'a>(&self, target: Target, id: &'a str) -> Cow<'a, str> {
        if !target.is_under("mistral.ai") {
            return history::id_or_digest(id, id.len() <= 40 || !target.is_openai());
        }
        let fits = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
        if fits { id.into() } else { fingerprint(id).chars().take(9).collect() }
    }
}

/// Says whether OpenAI is known to refuse this request on Chat Completions, and to take it on Responses.
pub fn needs_responses(target: Target, request: &ModelRequest) -> bool {
    let version = target.version_in("gpt-");
    let reasons = reasoning_effort(request).map_or(version >= Some((5, 6)), |effort| effort != "none");
    let refuses_tools = !request.tools.is_empty() && version >= Some((5, 4)) && reasons;
    let has_hosted_tool =
        server_tools(request).iter().any(|tool| tool["type"] != "function" && tool["type"] != "custom");
    target.is_under("openai.com") && (refuses_tools || has_hosted_tool)
}
