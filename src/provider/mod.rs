//! Model APIs over HTTP.

use crate::protocol::{Delta, ErrorCode, ModelRequest, Reply, Result};
use serde::Deserialize;
use std::collections::BTreeMap;
use ts_rs::TS;

/// The wire API that a server speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

/// Where a model is served, and how to be let in.
#[derive(Clone, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct EndpointConfig {
    pub api: Api,
    pub base_url: String,
    pub api_key: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub idle_timeout_ms: u64,
}

/// A checked `EndpointConfig`.
pub struct Endpoint(());

/// The connections of one Node environment.
#[derive(Default)]
pub struct Http(());

/// Takes the deltas of each network read.
pub trait DeltaSink: Send {
    fn send(&mut self, deltas: Vec<Delta>) -> impl Future<Output = ()> + Send;
}

impl Endpoint {
    pub fn new(_: EndpointConfig) -> Result<Self> {
        Ok(Self(()))
    }

    pub async fn call(&self, _: &Http, _: &ModelRequest, _: Option<&str>, _: &mut impl DeltaSink) -> Result<Reply> {
        Err(ErrorCode::Internal.error("No wire API is built in."))
    }
}

/// The error that an HTTP status alone stands for.
pub fn code_of_status(status: u16) -> ErrorCode {
    match status {
        401 | 403 => ErrorCode::Auth,
        429 => ErrorCode::RateLimited,
        400..=499 => ErrorCode::BadRequest,
        _ => ErrorCode::ServerError,
    }
}
