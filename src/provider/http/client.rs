//! Posts a request on hyper's pool. reqwest wraps the same pool, but its layers, which parse the URL twice for each
//! request, cost 7% of a step's CPU.

use super::{proxy::Proxy, route::Route};
use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{HeaderMap, LOCATION, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use std::error::Error;
use std::time::Duration;
use url::Url;

const MAX_REDIRECTS: usize = 5;
const MAX_REFUSALS: usize = 2;
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// A URL, with the form of it that hyper takes.
#[derive(Clone)]
pub struct Address {
    pub url: Url,
    uri: Uri,
}

impl Address {
    pub fn new(url: Url) -> Option<Self> {
        Some(Self { uri: url.as_str().parse().ok()?, url })
    }

    /// Another origin gets neither the headers nor the prompt. Other statuses would turn the POST into a GET.
    fn redirected_by(&self, response: &Response<Incoming>) -> Option<Self> {
        if !matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
            return None;
        }
        let url = self.url.join(str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?).ok()?;
        (url.scheme() == self.url.scheme() && url.origin() == self.url.origin()).then(|| Self::new(url))?
    }
}

pub struct Client {
    pool: legacy::Client<HttpsConnector<Route>, Full<Bytes>>,
    route: Route,
}

impl Client {
    pub(super) fn new(proxy: Option<Proxy>, mut tls: ClientConfig) -> Self {
        let route = Route::new(proxy, tls.clone());
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let pool = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            // Without pings, a dead HTTP/2 connection stays in the pool and takes every retry with it.
            .http2_keep_alive_interval(PING_INTERVAL)
            .build((route.clone(), tls).into());
        Self { pool, route }
    }

    pub fn proxy_for(&self, to: &Address) -> Option<&Proxy> {
        self.route.proxy_for(&to.uri)
    }

    /// Gives the first response that is not a redirect to follow.
    pub async fn post(
        &self,
        to: &Address,
        headers: impl Fn() -> HeaderMap,
        body: &Bytes,
    ) -> Result<Response<Incoming>, legacy::Error> {
        let (mut moved, mut redirects, mut refusals) = (None, 0, 0);
        loop {
            let to = moved.as_ref().unwrap_or(to);
            let mut request = Request::new(Full::new(body.clone()));
            (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
                (Method::POST, to.uri.clone(), headers());
            if let Some(credentials) = self.route.forwarding_credentials(&to.uri) {
                request.headers_mut().entry(PROXY_AUTHORIZATION).or_insert(credentials);
            }
            match self.pool.request(request).await {
                Err(error) if refusals < MAX_REFUSALS && was_never_read(&error) => refusals += 1,
                Err(error) => return Err(error),
                Ok(response) => match to.redirected_by(&response).filter(|_| redirects < MAX_REDIRECTS) {
                    Some(next) => (moved, redirects) = (Some(next), redirects + 1),
                    None => return Ok(response),
                },
            }
        }
    }
}

/// An HTTP/2 server that is full or winding down says so, and promises that it did nothing with the request.
fn was_never_read(error: &legacy::Error) -> bool {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref::<h2::Error>()).filter(|error| error.is_remote()).is_some_and(|error| {
        error.reason() == Some(if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM })
    })
}
