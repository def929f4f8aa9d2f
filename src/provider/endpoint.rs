//! One attempt at a model call, over HTTP.

use super::{
    Api, Decoder, Failure, Http,
    decode::Progress,
    encode::{Encoded, encode, media_bytes},
    failure::{MAX_ERROR_BYTES, retry_after_ms},
    secrets::Secrets,
};
use crate::protocol::{Delta, Error, ErrorCode, ModelRequest, Reply, Result};
use reqwest::{
    Response, Url,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};
use tokio::time::{Instant, timeout};
use ts_rs::TS;

/// How long the usage may lag behind a reply's ending, or an error's body behind its status.
const TRAILER_WAIT: Duration = Duration::from_secs(5);
/// How long the body's end may lag behind its last event. Seeing it lets the connection be used again.
const CLOSE_WAIT: Duration = Duration::from_millis(100);
/// A request with more media than this is encoded off the thread that all runs share.
const HEAVY_MEDIA_BYTES: usize = 1 << 20;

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

/// Takes a reply's deltas as they arrive.
pub trait DeltaSink: Send {
    /// Called once per network read that gave deltas. The time it takes slows the socket, and is not silence.
    fn send(&mut self, deltas: Vec<Delta>) -> impl Future<Output = ()> + Send;
}

/// A checked [`EndpointConfig`].
pub struct Endpoint {
    api: Api,
    url: Url,
    key: Option<HeaderValue>,
    headers: HeaderMap,
    idle_timeout: Duration,
    secrets: Secrets,
}

impl Endpoint {
    /// Checks the URL, the headers and the key. Does no I/O.
    pub fn new(config: EndpointConfig) -> Result<Self> {
        let EndpointConfig { api, base_url, api_key, headers, idle_timeout_ms } = config;
        if idle_timeout_ms == 0 {
            return Err(invalid("`idleTimeoutMs` must be at least 1."));
        }
        let url = request_url(api, &base_url)?;
        let mut secrets = Secrets::default();
        headers.values().chain(&api_key).for_each(|value| secrets.add(value));
        url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        Ok(Self {
            api,
            url,
            key: key_header(api, api_key.as_deref().unwrap_or_default())?,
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
        self.attempt(http, request, api_key, sink).await.map_err(|failure| {
            let mut secrets = self.secrets.clone();
            secrets.add(api_key.unwrap_or_default());
            failure.into_error(&secrets)
        })
    }

    async fn attempt(
        &self,
        http: &Http,
        request: &ModelRequest,
        api_key: Option<&str>,
        sink: &mut impl DeltaSink,
    ) -> Result<Reply, Failure> {
        let mut headers = self.headers.clone();
        if let Some(key) = api_key.map_or_else(|| Ok(self.key.clone()), |key| key_header(self.api, key))? {
            let name = if self.api == Api::Messages { "x-api-key" } else { "authorization" };
            headers.entry(name).or_insert(key);
        }
        let client = http.client(&self.url).await?;
        let Encoded { body, provenance } = self.encode(request).await?;
        let sending = client.post(self.url.clone()).headers(headers).body(body).send();
        let response = timeout(self.idle_timeout, sending).await.map_err(|_| self.silent())?;
        let response = response.map_err(|error| self.disconnected(error))?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        self.read_reply(response, Decoder::new(provenance), sink).await
    }

    async fn encode(&self, request: &ModelRequest) -> Result<Encoded> {
        let (api, host) = (self.api, self.url.host_str().unwrap_or_default());
        if media_bytes(request) < HEAVY_MEDIA_BYTES {
            return encode(api, host, request);
        }
        let (host, request) = (host.to_owned(), request.clone());
        let encoding = tokio::task::spawn_blocking(move || encode(api, &host, &request));
        encoding
            .await
            .map_err(|_| ErrorCode::Internal.error("The request could not be encoded. Please report this."))?
    }

    async fn read_reply(
        &self,
        mut response: Response,
        mut decoder: Decoder,
        sink: &mut impl DeltaSink,
    ) -> Result<Reply, Failure> {
        let mut progress = Progress::Open;
        let mut last_news = Instant::now();
        loop {
            let patience = match progress {
                Progress::Open => self.idle_timeout,
                Progress::Ended => TRAILER_WAIT.saturating_sub(last_news.elapsed()),
                Progress::Closed => CLOSE_WAIT.saturating_sub(last_news.elapsed()),
            };
            if patience.is_zero() {
                break;
            }
            let bytes = match timeout(patience.min(self.idle_timeout), response.chunk()).await {
                Ok(Ok(Some(bytes))) => bytes,
                Ok(Err(error)) if progress == Progress::Open => return Err(self.disconnected(error)),
                Err(_) if progress == Progress::Open => return Err(self.silent().into()),
                // Past its ending a reply is whole, whatever becomes of the connection.
                _ => break,
            };
            let fed = decoder.feed(bytes);
            let is_news = forward(&mut decoder, sink).await || decoder.progress() != progress;
            fed?;
            progress = decoder.progress();
            if is_news && progress != Progress::Open {
                last_news = Instant::now();
            }
        }
        let reply = decoder.finish();
        forward(&mut decoder, sink).await;
        reply
    }

    async fn refusal(&self, mut response: Response) -> Failure {
        let status = response.status().as_u16();
        if response.status().is_redirection() {
            let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
            let address = location.and_then(|location| location.split(['?', '#']).next()).unwrap_or_default();
            let error = ErrorCode::BadRequest.error(format!(
                "The model server redirected the request (HTTP {status}), and only a few 307s or 308s within one \
                 origin are followed. Set `baseURL` to the new address if you trust it."
            ));
            return Failure::quoting(Error { status: Some(status), ..error }, address);
        }
        let wait_ms = retry_after_ms(response.headers(), SystemTime::now());
        let mut body = Vec::new();
        let reading = async {
            while body.len() < MAX_ERROR_BYTES
                && let Ok(Some(bytes)) = response.chunk().await
            {
                body.extend_from_slice(&bytes);
            }
        };
        // The status stands even if its body never ends.
        timeout(TRAILER_WAIT.min(self.idle_timeout), reading).await.ok();
        Failure::reported(Some(status), &String::from_utf8_lossy(&body)).with_retry_after(wait_ms)
    }

    fn silent(&self) -> Error {
        let (origin, ms) = (self.url.origin().ascii_serialization(), self.idle_timeout.as_millis());
        ErrorCode::Timeout.error(format!(
            "The model server at {origin} sent nothing for {ms} ms. Check that it is up, or raise `idleTimeoutMs`."
        ))
    }

    fn disconnected(&self, error: reqwest::Error) -> Failure {
        let (origin, error) = (self.url.origin().ascii_serialization(), error.without_url());
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        let details = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let message = if details.contains("certificate") {
            format!("The certificate of {origin} was refused. If a private CA signed it, set NODE_EXTRA_CA_CERTS.")
        } else if error.is_connect() {
            format!("Could not connect to {origin}. Check `baseURL`, the proxy variables, and that the server is up.")
        } else {
            format!("The connection to {origin} broke. Try again, and check any proxy on the way.")
        };
        Failure::quoting(ErrorCode::Network.error(message), details)
    }
}

/// Says whether there was anything to send.
async fn forward(decoder: &mut Decoder, sink: &mut impl DeltaSink) -> bool {
    let deltas = decoder.take_deltas();
    let any = !deltas.is_empty();
    if any {
        sink.send(deltas).await;
    }
    any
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
    let base = url.path().trim_end_matches('/');
    let path = match api {
        Api::Chat => format!("{base}/chat/completions"),
        Api::Responses => format!("{base}/responses"),
        Api::Messages => format!("{}/v1/messages", base.strip_suffix("/v1").unwrap_or(base)),
    };
    url.set_path(&path);
    url.set_fragment(None);
    Ok(url)
}

fn key_header(api: Api, key: &str) -> Result<Option<HeaderValue>> {
    // A key read from a file often ends in a line break.
    let key = key.trim();
    if key.is_empty() {
        return Ok(None);
    }
    let scheme = if api == Api::Messages { "" } else { "Bearer " };
    let value = secret_value(&format!("{scheme}{key}"));
    value.map(Some).ok_or_else(|| invalid("`apiKey` must be printable ASCII on one line. Check how it was copied."))
}

fn request_headers(api: Api, custom: &BTreeMap<String, String>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(header::USER_AGENT, HeaderValue::from_static(concat!("runspool/", env!("CARGO_PKG_VERSION"))));
    if api == Api::Messages {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    for (name, value) in custom {
        // A bad name is not shown: it may be a whole header line, with its secret.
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
