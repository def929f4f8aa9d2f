//! Posts requests with reqwest, and sets up its roots of trust, proxies and redirects.

use super::pool::{Pool, Sharing};
use super::{Failure, body::timed_out, proxy::Proxy};
use crate::protocol::{Error, ErrorCode, Result};
use bytes::Bytes;
use reqwest::{Client, Response, StatusCode, header, redirect};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{collections::HashMap, env, time::Duration};
use tokio::{sync::OnceCell, time::timeout};
use tracing::debug;
use url::{Position, Url};

const MAX_REDIRECTS: usize = 5;
const MAX_REFUSALS: usize = 2;
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// How long a request waits for a stream on a connection before it takes another.
const STREAM_PATIENCE: Duration = Duration::from_millis(50);
/// With more servers than this, the pools that have no request in flight are dropped.
const MAX_POOLS: usize = 1024;

/// The connection pools of one Node environment. Each is made when it is first needed.
#[derive(Default)]
pub struct Http {
    http_proxy: OnceLock<Option<Proxy>>,
    https_proxy: OnceLock<Option<Proxy>>,
    tls: OnceCell<ClientConfig>,
    /// The key is the origin.
    pools: Mutex<HashMap<String, Pool>>,
}

impl Http {
    pub(super) fn proxy_for(&self, url: &Url) -> Option<&Proxy> {
        let cell = if is_tls(url) { &self.https_proxy } else { &self.http_proxy };
        cell.get_or_init(|| Proxy::from_env(is_tls(url))).as_ref().filter(|proxy| proxy.applies_to(url))
    }

    /// Posts once, and gives the server `idle_timeout` to begin its response. A request is sent again only if it found
    /// its connection full, or the server redirected it or refused it unread.
    pub(super) async fn post(
        &self,
        url: &Url,
        headers: header::HeaderMap,
        body: Bytes,
        idle_timeout: Duration,
    ) -> Result<Response, Failure> {
        let proxy = self.proxy_for(url);
        let proxy_url = proxy.map(Proxy::url).transpose()?;
        // Reading the system's roots is most of a cold start, and plain HTTP has no use for them.
        let tls = if proxy_url.into_iter().chain([url]).any(is_tls) { Some(self.tls().await?) } else { None };
        let (mut refusals, mut is_redirected) = (0, false);
        loop {
            let (stream, may_queue) =
                self.with_pool(url, |pool| pool.place(|sharing| new_client(tls, proxy_url, sharing)))?;
            // reqwest cannot send a watched body twice, so it neither follows its redirect nor repeats it.
            let is_watched = may_queue && !is_redirected;
            let body = if is_watched { stream.watch(body.clone()) } else { body.clone().into() };
            let sending = stream.client().post(url.clone()).headers(headers.clone()).body(body).send();
            let sent = tokio::select! {
                biased;
                sent = timeout(idle_timeout, sending) => sent.map_err(|_| timed_out(url, idle_timeout))?,
                streams = stream.withdraw_if_queued(STREAM_PATIENCE.min(idle_timeout / 4)), if is_watched => {
                    debug!(host = url.host_str(), streams, "http/2 connection is full");
                    self.with_pool(url, |pool| pool.found_full_at(streams));
                    continue;
                }
            };
            match sent {
                Err(error) if is_watched && refusals < MAX_REFUSALS && was_refused_unread(&error) => refusals += 1,
                Err(error) => return Err(network_failure(url, proxy, error)),
                Ok(response) if is_watched && keeps_body(response.status()) => is_redirected = true,
                Ok(mut response) => {
                    self.with_pool(url, |pool| pool.learn_from(&response));
                    stream.open();
                    response.extensions_mut().insert(stream);
                    return Ok(response);
                }
            }
        }
    }

    fn with_pool<T>(&self, url: &Url, work: impl FnOnce(&mut Pool) -> T) -> T {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        if pools.len() > MAX_POOLS {
            pools.retain(|_, pool| pool.is_in_use());
        }
        work(pools.entry(url[..Position::BeforePath].into()).or_insert_with(|| Pool::new(is_tls(url))))
    }

    async fn tls(&self) -> Result<&ClientConfig> {
        let load =
            || async { tokio::task::spawn_blocking(|| tls_config(trusted_roots())).await.map_err(setup_failed)? };
        self.tls.get_or_try_init(load).await
    }
}

fn is_tls(url: &Url) -> bool {
    url.scheme() == "https"
}

fn tls_config(roots: RootCertStore) -> Result<ClientConfig> {
    let tls = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
    let mut tls = tls.map_err(setup_failed)?.with_root_certificates(roots).with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(tls)
}

fn new_client(tls: Option<&ClientConfig>, proxy: Option<&Url>, sharing: Sharing) -> Result<Client> {
    let tls = tls.cloned().map_or_else(|| tls_config(RootCertStore::empty()), Ok)?;
    let proxy = proxy.cloned().map(reqwest::Proxy::all).transpose();
    let proxy = proxy.map_err(|error| setup_failed(error.without_url()))?;
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("runspool/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::custom(follow_within_origin))
        .referer(false)
        .pool_max_idle_per_host(if sharing == Sharing::Never { 0 } else { usize::MAX })
        // Without pings, a dead HTTP/2 connection stays in the pool and takes every retry with it.
        .http2_keep_alive_interval(PING_INTERVAL)
        .no_proxy();
    proxy.into_iter().fold(builder, reqwest::ClientBuilder::proxy).build().map_err(setup_failed)
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time")]
pub(super) fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn trusted_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    // Node has already warned if this file cannot be read, and goes on without it too.
    let extra = env::var_os("NODE_EXTRA_CA_CERTS").and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&extra).map_while(|certificate| certificate.ok()));
    roots
}

/// Other redirects would turn the POST into a GET.
fn keeps_body(status: StatusCode) -> bool {
    matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT)
}

/// Another origin gets neither the headers nor the prompt.
fn follow_within_origin(attempt: redirect::Attempt) -> redirect::Action {
    let is_same_origin = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
    let follows = keeps_body(attempt.status()) && is_same_origin && attempt.previous().len() <= MAX_REDIRECTS;
    if follows { attempt.follow() } else { attempt.stop() }
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |&cause| cause.source())
}

/// HTTP/2 promises that a server has not worked on a stream that it refuses, or that is past its graceful shutdown.
fn was_refused_unread(error: &reqwest::Error) -> bool {
    let mut errors = causes(error).filter_map(|cause| cause.downcast_ref::<h2::Error>());
    errors.any(|error| {
        let refusal = if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
        error.is_remote() && error.reason() == Some(refusal)
    })
}

/// Explains why a request to `url` got no response, or only a part of one.
pub fn network_failure(url: &Url, proxy: Option<&Proxy>, error: reqwest::Error) -> Failure {
    // The URL's query may hold a key.
    let (origin, error) = (url.origin().ascii_serialization(), error.without_url());
    let details = causes(&error).map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let message = match proxy.map(|proxy| proxy.variable) {
        _ if !error.is_connect() => {
            format!("The connection to {origin} broke. Try again, and check any proxy on the way.")
        }
        // reqwest does not export the type of a tunnel's error.
        _ if details.ends_with("proxy authorization required") => return Failure::reported(Some(407), ""),
        variable if details.contains("certificate") => format!(
            "The certificate of {origin}{} was refused. If a private CA signed it, set NODE_EXTRA_CA_CERTS.",
            variable.map(|variable| format!(" or of the proxy in {variable}")).unwrap_or_default()
        ),
        Some(variable) => {
            format!("Could not connect to {origin} through the proxy in {variable}. Check both, and `baseURL`.")
        }
        None => {
            format!("Could not connect to {origin}. Check `baseURL`, the proxy variables, and that the server is up.")
        }
    };
    Failure::quoting(ErrorCode::Network.error(message), details)
}

fn setup_failed(cause: impl std::fmt::Display) -> Error {
    ErrorCode::Internal.error(format!("The HTTP client could not be set up: {cause}. Please report this."))
}
