//! One attempt at a model call, over HTTP.

use super::{
    Api, Decoder, Failure, Http,
    decode::Progress,
    encode::{Encoded, content_bytes, encode},
    failure::{MAX_ERROR_BYTES, retry_after_ms},
    head::{invalid, key_header, request_address, request_headers},
    http::{Address, Client, Proxy},
    secrets::Secrets,
};
use crate::protocol::{Delta, Error, ErrorCode, ModelRequest, Reply, Result};
use bytes::Bytes;
use hyper::{
    Response,
    body::{Body, Incoming},
    header::{self, HeaderMap, HeaderValue},
};
use hyper_util::client::legacy;
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    future::poll_fn,
    mem::replace,
    pin::{Pin, pin},
    sync::Mutex,
    task::{Context, Poll, ready},
    time::{Duration, SystemTime},
};
use tokio::time::{Instant, sleep, timeout};
use ts_rs::TS;

/// How long the usage may lag behind a reply's ending, or an error's body behind its status.
const TRAILER_WAIT: Duration = Duration::from_secs(5);
/// How long the body's end may lag behind its last event. Seeing it lets the connection be used again.
const CLOSE_WAIT: Duration = Duration::from_millis(100);
/// A hang-up this soon after a reply is taken for the end of that reply's connection.
const HANG_UP_WINDOW: Duration = Duration::from_secs(1);
/// The most of a stream that is decoded before its deltas are sent on.
const MAX_BATCH_BYTES: usize = 32 << 10;
/// A request with more content than this is encoded off the thread that all runs share.
const HEAVY_CONTENT_BYTES: usize = 2 << 20;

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
    address: Address,
    key: Option<HeaderValue>,
    headers: HeaderMap,
    idle_timeout: Duration,
    secrets: Secrets,
    last_reply_at: Mutex<Option<Instant>>,
}

impl Endpoint {
    /// Checks the URL, the headers and the key. Does no I/O.
    pub fn new(config: EndpointConfig) -> Result<Self> {
        let EndpointConfig { api, base_url, api_key, headers, idle_timeout_ms } = config;
        if idle_timeout_ms == 0 {
            return Err(invalid("`idleTimeoutMs` must be at least 1."));
        }
        let address = request_address(api, &base_url)?;
        let mut secrets = Secrets::default();
        headers.values().chain(&api_key).for_each(|value| secrets.add(value));
        address.url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        Ok(Self {
            api,
            address,
            key: key_header(api, api_key.as_deref().unwrap_or_default())?,
            headers: request_headers(api, &headers)?,
            idle_timeout: Duration::from_millis(idle_timeout_ms),
            secrets,
            last_reply_at: Mutex::default(),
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
        let client = http.client(&self.address.url).await?;
        self.attempt(client, request, api_key, sink).await.map_err(|failure| {
            let mut secrets = self.secrets.clone();
            secrets.add(api_key.unwrap_or_default());
            client.proxy_for(&self.address).into_iter().flat_map(Proxy::secrets).for_each(|it| secrets.add(&it));
            failure.into_error(&secrets)
        })
    }

    async fn attempt(
        &self,
        client: &Client,
        request: &ModelRequest,
        api_key: Option<&str>,
        sink: &mut impl DeltaSink,
    ) -> Result<Reply, Failure> {
        let key = api_key.map_or_else(|| Ok(self.key.clone()), |key| key_header(self.api, key))?;
        let proxy = client.proxy_for(&self.address);
        proxy.map(Proxy::way).transpose()?;
        let Encoded { body, provenance } = self.encode(request).await?;
        let sending = self.send(client, key, body.into());
        let response = timeout(self.idle_timeout, sending).await.map_err(|_| self.silent())?;
        let response = response.map_err(|error| self.unanswered(&error, proxy))?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        // The headers would keep the connection's first read buffer for as long as the stream lasts.
        let body = response.into_body();
        let mut decoder = Decoder::new(provenance);
        let reply = self.read_body(body, &mut decoder, sink).await.and_then(|()| decoder.finish());
        forward(&mut decoder, sink).await;
        if let (Ok(_), Ok(mut at)) = (&reply, self.last_reply_at.lock()) {
            *at = Some(Instant::now());
        }
        reply
    }

    /// llama.cpp closes a connection after a stream without saying so, and after a quick tool the next request is
    /// already on it. The server never read that one, so it is sent again as a part of the same attempt.
    async fn send(
        &self,
        client: &Client,
        key: Option<HeaderValue>,
        body: Bytes,
    ) -> Result<Response<Incoming>, legacy::Error> {
        let is_recent = |at: Instant| at.elapsed() < HANG_UP_WINDOW;
        let follows_reply = || self.last_reply_at.lock().is_ok_and(|at| at.is_some_and(is_recent));
        let post = || client.post(&self.address, || self.headers_with(key.clone()), &body);
        match post().await {
            Err(error) if !error.is_connect() && follows_reply() => post().await,
            outcome => outcome,
        }
    }

    fn headers_with(&self, key: Option<HeaderValue>) -> HeaderMap {
        let mut headers = self.headers.clone();
        if let Some(key) = key {
            let name = if self.api == Api::Messages { "x-api-key" } else { "authorization" };
            headers.entry(name).or_insert(key);
        }
        headers
    }

    async fn encode(&self, request: &ModelRequest) -> Result<Encoded> {
        let (api, host) = (self.api, self.address.url.host_str().unwrap_or_default());
        if content_bytes(request) < HEAVY_CONTENT_BYTES {
            return encode(api, host, request);
        }
        let (host, request) = (host.to_owned(), request.clone());
        let encoding = tokio::task::spawn_blocking(move || encode(api, &host, &request));
        encoding
            .await
            .map_err(|_| ErrorCode::Internal.error("The request could not be encoded. Please report this."))?
    }

    async fn read_body(
        &self,
        mut body: Incoming,
        decoder: &mut Decoder,
        sink: &mut impl DeltaSink,
    ) -> Result<(), Failure> {
        let mut progress = Progress::Open;
        let mut last_news = Instant::now();
        // One timer for the whole body: moving it later costs next to nothing, unlike setting one for each token.
        let mut silence = pin!(sleep(self.idle_timeout));
        loop {
            let patience = match progress {
                Progress::Open => self.idle_timeout,
                Progress::Ended => TRAILER_WAIT.saturating_sub(last_news.elapsed()),
                Progress::Closed => CLOSE_WAIT.saturating_sub(last_news.elapsed()),
            };
            if patience.is_zero() {
                return Ok(());
            }
            if let Some(deadline) = Instant::now().checked_add(patience.min(self.idle_timeout)) {
                silence.as_mut().reset(deadline);
            }
            let first = tokio::select! {
                biased;
                first = poll_fn(|context| poll_chunk(&mut body, context)) => first,
                // Past its ending a reply is whole, whatever becomes of the connection.
                () = &mut silence => return if progress == Progress::Open { Err(self.silent().into()) } else { Ok(()) },
            };
            let (mut next, mut batched) = (Some(first), 0);
            while let Some(read) = next {
                let bytes = match read {
                    Ok(Some(bytes)) => bytes,
                    Err(error) if decoder.progress() == Progress::Open => return Err(self.disconnected(&error)),
                    _ => return Ok(()),
                };
                batched += bytes.len().max(1);
                decoder.feed(bytes)?;
                next = if batched < MAX_BATCH_BYTES { already_received(&mut body).await } else { None };
            }
            let is_news = forward(decoder, sink).await || decoder.progress() != progress;
            progress = decoder.progress();
            if is_news && progress != Progress::Open {
                last_news = Instant::now();
            }
        }
    }

    async fn refusal(&self, mut response: Response<Incoming>) -> Failure {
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
                && let Ok(Some(bytes)) = poll_fn(|context| poll_chunk(response.body_mut(), context)).await
            {
                body.extend_from_slice(&bytes);
            }
        };
        // The status stands even if its body never ends.
        timeout(TRAILER_WAIT.min(self.idle_timeout), reading).await.ok();
        Failure::reported(Some(status), &String::from_utf8_lossy(&body)).with_retry_after(wait_ms)
    }

    fn silent(&self) -> Error {
        let (origin, ms) = (self.origin(), self.idle_timeout.as_millis());
        ErrorCode::Timeout.error(format!(
            "The model server at {origin} sent nothing for {ms} ms. Check that it is up, or raise `idleTimeoutMs`."
        ))
    }

    fn origin(&self) -> String {
        self.address.url.origin().ascii_serialization()
    }

    fn unanswered(&self, error: &legacy::Error, proxy: Option<&Proxy>) -> Failure {
        if !error.is_connect() {
            return self.disconnected(error);
        }
        let (origin, details) = (self.origin(), causes_of(error));
        // hyper-util does not export the type of a tunnel's error.
        if details.ends_with("proxy authorization required") {
            return Failure::reported(Some(407), "");
        }
        let message = match (details.contains("certificate"), proxy.map(|proxy| proxy.variable)) {
            (true, variable) => format!(
                "The certificate of {origin}{} was refused. If a private CA signed it, set NODE_EXTRA_CA_CERTS.",
                variable.map(|variable| format!(" or of the proxy in {variable}")).unwrap_or_default()
            ),
            (false, Some(variable)) => {
                format!("Could not connect to {origin} through the proxy in {variable}. Check both, and `baseURL`.")
            }
            (false, None) => {
                format!(
                    "Could not connect to {origin}. Check `baseURL`, the proxy variables, and that the server is up."
                )
            }
        };
        Failure::quoting(ErrorCode::Network.error(message), details)
    }

    fn disconnected(&self, error: &dyn std::error::Error) -> Failure {
        let message = format!("The connection to {} broke. Try again, and check any proxy on the way.", self.origin());
        Failure::quoting(ErrorCode::Network.error(message), causes_of(error))
    }
}

fn causes_of(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |&cause| cause.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// `None` at the body's end, which trailers are too.
fn poll_chunk(body: &mut Incoming, context: &mut Context) -> Poll<hyper::Result<Option<Bytes>>> {
    let frame = ready!(Pin::new(body).poll_frame(context)).transpose()?;
    Poll::Ready(Ok(frame.and_then(|frame| frame.into_data().ok())))
}

/// The next chunk, if it needs no waiting. One network read may hold hundreds, which the connection's task hands
/// over one at a time, so that task gets one turn first. `yield_now` would also poll the OS for each.
async fn already_received(body: &mut Incoming) -> Option<hyper::Result<Option<Bytes>>> {
    let mut gave_way = false;
    poll_fn(|context| match poll_chunk(body, context) {
        Poll::Ready(read) => Poll::Ready(Some(read)),
        Poll::Pending if replace(&mut gave_way, true) => Poll::Ready(None),
        Poll::Pending => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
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
