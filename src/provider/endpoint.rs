//! A model's server: its checked address and headers, and one attempt at a call to it.

use super::encode::{Encoded, content_bytes, encode, prefix::Prefixes};
use super::{
    Api, Decoder, DeltaSink, Failure, Http, body, chat, failure, proxy::Proxy, secrets::Secrets, target::Target,
};
use super::{
    Throttle,
    tool_schema::{Dialect, ToolSchemas},
};
use crate::protocol::{Ending, Error, ErrorCode, ModelRequest, Reply, Result};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;
use tracing::debug;
use ts_rs::TS;
use url::Url;

/// A request with more content than this is encoded off the thread that all runs share.
const HEAVY_CONTENT_BYTES: usize = 2 << 20;
/// The HTTP library takes no longer URL.
const MAX_URL_BYTES: usize = u16::MAX as usize - 1;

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
    pub max_concurrent: Option<u64>,
    /// No API was named, so a request that Chat Completions refuses may go to Responses instead.
    pub may_use_responses: Option<bool>,
}

/// A checked [`EndpointConfig`].
pub struct Endpoint {
    pub throttle: Throttle,
    tool_schemas: ToolSchemas,
    prefixes: Prefixes,
    route: Route,
    responses_route: Option<Route>,
    /// The server has refused tools on Chat Completions, so they go to Responses from now on.
    tools_need_responses: AtomicBool,
    key: Option<HeaderValue>,
    headers: HeaderMap,
    idle_timeout: Duration,
    secrets: Secrets,
}

struct Route {
    api: Api,
    url: Url,
}

impl Endpoint {
    /// Checks the URL, the headers and the key, without showing their values in an error. It does no I/O.
    pub fn new(config: EndpointConfig) -> Result<Self> {
        let EndpointConfig { api, base_url, api_key, headers, idle_timeout_ms, max_concurrent, may_use_responses } =
            config;
        if idle_timeout_ms == 0 {
            return Err(invalid("`idleTimeoutMs` must be at least 1."));
        }
        let route_for = |api| request_url(api, &base_url).map(|url| Route { api, url });
        let route = route_for(api)?;
        let responses_route = (may_use_responses == Some(true)).then(|| route_for(Api::Responses)).transpose()?;
        let mut secrets = Secrets::default();
        headers.values().chain(&api_key).for_each(|value| secrets.add(value));
        route.url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        Ok(Self {
            throttle: Throttle::new(max_concurrent),
            tool_schemas: ToolSchemas::default(),
            prefixes: Prefixes::default(),
            route,
            responses_route,
            tools_need_responses: AtomicBool::new(false),
            key: key_value(api.rules().key_header().1, api_key.as_deref().unwrap_or_default())?,
            headers: request_headers(api, &headers)?,
            idle_timeout: Duration::from_millis(idle_timeout_ms),
            secrets,
        })
    }

    /// Makes one attempt, which dropping the future cancels. `api_key` overrides the configured key.
    pub async fn call(
        &self,
        http: &Http,
        request: &ModelRequest,
        api_key: Option<&str>,
        sink: &mut impl DeltaSink,
    ) -> Result<Reply> {
        let started = Instant::now();
        let outcome = self.attempt(http, request, self.headers_with(api_key)?, sink).await;
        let (host, error) = (self.route.url.host_str(), outcome.as_ref().err().map(Failure::code));
        debug!(host, ?error, total_ms = started.elapsed().as_millis(), "http call ended");
        let secrets = || {
            let mut secrets = self.secrets.clone();
            let of_proxy = http.proxy_for(&self.route.url).and_then(Proxy::secrets).unwrap_or_default();
            of_proxy.iter().map(String::as_str).chain(api_key).for_each(|secret| secrets.add(secret));
            secrets
        };
        let reply = outcome.map_err(|failure| failure.into_error(&secrets()))?;
        // Only a reply that may yet fail the call needs its id.
        let request_id = reply.request_id.filter(|_| reply.ending != Ending::Complete).map(|id| secrets().quote(&id));
        Ok(Reply { request_id, ..reply })
    }

    /// A key that a function gave is often a short-lived token, which servers take only as a bearer. So it goes in
    /// `authorization` too, on an API that has another header for keys.
    fn headers_with(&self, api_key: Option<&str>) -> Result<HeaderMap> {
        let (name, scheme) = self.route.api.rules().key_header();
        let values = match api_key {
            Some(key) => [(name, key_value(scheme, key)?), ("authorization", key_value("Bearer ", key)?)],
            None => [(name, self.key.clone()), (name, None)],
        };
        let mut headers = self.headers.clone();
        for (name, value) in values.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            headers.entry(name).or_insert(value);
        }
        Ok(headers)
    }

    /// Chooses the API. A request goes to Responses unasked only if Chat Completions refuses it.
    async fn attempt(
        &self,
        http: &Http,
        request: &ModelRequest,
        headers: HeaderMap,
        sink: &mut impl DeltaSink,
    ) -> Result<Reply, Failure> {
        let Some(responses) = &self.responses_route else {
            return self.exchange(&self.route, http, request, headers, sink).await;
        };
        let (has_tools, host) = (!request.tools.is_empty(), responses.url.host_str().unwrap_or_default());
        let mut refusal = None;
        if !(chat::needs_responses(Target { api: Api::Chat, host, model: &request.model }, request)
            || has_tools && self.tools_need_responses.load(Relaxed))
        {
            match self.exchange(&self.route, http, request, headers.clone(), sink).await {
                Err(failure) if failure.points_to_responses() => refusal = Some(failure),
                outcome => return outcome,
            }
        }
        match (self.exchange(responses, http, request, headers, sink).await, refusal) {
            // A gateway may pass on OpenAI's advice and yet lack that API.
            (Err(failure), Some(refusal)) if matches!(failure.status(), Some(404 | 405)) => Err(refusal),
            (outcome, refusal) => {
                self.tools_need_responses.fetch_or(has_tools && refusal.is_some(), Relaxed);
                outcome
            }
        }
    }

    async fn exchange(
        &self,
        route: &Route,
        http: &Http,
        request: &ModelRequest,
        headers: HeaderMap,
        sink: &mut impl DeltaSink,
    ) -> Result<Reply, Failure> {
        let target = Target { api: route.api, host: route.url.host_str().unwrap_or_default(), model: &request.model };
        let tools = self.tool_schemas.show(Dialect::of(target), &request.tools);
        let Encoded { body, provenance } = route.encode(&tools.request(request), &self.prefixes).await?;
        let (host, api, request_bytes, sent) = (route.url.host_str(), route.api, body.len(), Instant::now());
        let response = http.post(&route.url, headers, body.into(), self.idle_timeout).await?;
        let (status, version, headers_ms) =
            (response.status().as_u16(), response.version(), sent.elapsed().as_millis());
        debug!(host, ?api, request_bytes, status, ?version, headers_ms, "http response began");
        let request_id = failure::request_id(response.headers());
        let outcome = match response.status().is_success() {
            true => body::read_reply(response, Decoder::new(provenance), self.idle_timeout, sink).await,
            false => Err(body::read_error(response, self.idle_timeout).await),
        };
        match outcome {
            Ok(reply) => Ok(Reply { request_id, ..tools.with_own_keys(reply) }),
            Err(failure) => Err(failure.with_request_id(request_id)),
        }
    }
}

impl Route {
    async fn encode(&self, request: &ModelRequest, prefixes: &Prefixes) -> Result<Encoded> {
        let (api, host) = (self.api, self.url.host_str().unwrap_or_default());
        let mut prefix = prefixes.take(api, request);
        let (encoded, prefix) = if content_bytes(request, &prefix) < HEAVY_CONTENT_BYTES {
            (encode(api, host, request, &mut prefix), prefix)
        } else {
            let (host, request) = (host.to_owned(), request.clone());
            let encoding = tokio::task::spawn_blocking(move || (encode(api, &host, &request, &mut prefix), prefix));
            let failed = |_| ErrorCode::Internal.error("The request could not be encoded. Please report this.");
            encoding.await.map_err(failed)?
        };
        prefixes.put(prefix);
        encoded
    }
}

fn invalid(message: impl Into<String>) -> Error {
    ErrorCode::InvalidArgument.error(message)
}

fn request_url(api: Api, base_url: &str) -> Result<Url> {
    let url = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| invalid("`baseURL` must be a URL that starts with http:// or https://."))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("`baseURL` holds a user name or a password. Pass them in `apiKey` or `headers`."));
    }
    url.set_path(&api.rules().path(url.path().trim_end_matches('/')));
    url.set_fragment(None);
    if url.as_str().len() > MAX_URL_BYTES || url.authority().contains(['"', '`', '{', '}']) {
        return Err(invalid("`baseURL` is too long, or has a character that HTTP does not allow."));
    }
    Ok(url)
}

fn key_value(scheme: &str, key: &str) -> Result<Option<HeaderValue>> {
    // A key read from a file often ends in a line break.
    let key = key.trim();
    if key.is_empty() {
        return Ok(None);
    }
    let value = secret_value(&format!("{scheme}{key}"));
    value.map(Some).ok_or_else(|| invalid("`apiKey` must be printable ASCII on one line. Check how it was copied."))
}

fn request_headers(api: Api, custom: &BTreeMap<String, String>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    // A server that compresses a stream holds its tokens back. One that does so unasked is still understood.
    let common = [("content-type", "application/json"), ("accept-encoding", "identity")];
    for (name, value) in common.iter().chain(api.rules().required_headers()) {
        headers.insert(*name, HeaderValue::from_static(value));
    }
    for (name, value) in custom {
        // A bad name is not shown, because it may be a whole header line with its secret.
        let name = HeaderName::try_from(name)
            .map_err(|_| invalid("A name in `headers` is not a header name. Use letters, digits and hyphens."))?;
        if name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING {
            return Err(invalid(format!("`headers` sets {name}, which depends on each request. Remove it.")));
        }
        let value = secret_value(value.trim())
            .ok_or_else(|| invalid(format!("The value of {name} in `headers` must be printable ASCII on one line.")))?;
        headers.try_insert(name, value).map_err(|_| invalid("`headers` has too many entries. Send fewer."))?;
    }
    Ok(headers)
}

fn secret_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())?;
    value.set_sensitive(true);
    Some(value)
}
