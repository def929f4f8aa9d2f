//! HTTP clients: their roots of trust, proxies and redirects.

use crate::protocol::{Error, ErrorCode, Result};
use reqwest::{Client, StatusCode, Url, redirect};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use std::{env, net::IpAddr, sync::Arc, time::Duration};
use tokio::sync::OnceCell;

const MAX_REDIRECTS: usize = 5;
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// The connection pools of one Node environment. Each client is built when it is first needed.
#[derive(Default)]
pub struct Http {
    local_plain: OnceCell<Client>,
    local_tls: OnceCell<Client>,
    remote_plain: OnceCell<Client>,
    remote_tls: OnceCell<Client>,
}

impl Http {
    pub(super) async fn client(&self, url: &Url) -> Result<&Client> {
        let (local, tls) = (is_local(url), url.scheme() == "https");
        let cell = match (local, tls) {
            (true, false) => &self.local_plain,
            (true, true) => &self.local_tls,
            (false, false) => &self.remote_plain,
            (false, true) => &self.remote_tls,
        };
        cell.get_or_try_init(|| async { tokio::task::spawn_blocking(move || build(local, tls)).await.map_err(broken)? })
            .await
    }
}

fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical());
    host == "localhost"
        || host.ends_with(".localhost")
        || address.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

fn build(local: bool, tls: bool) -> Result<Client> {
    // Reading the system's roots is most of a cold start, and plain HTTP has no use for them.
    let roots = if tls || (!local && proxy_uses_tls()) { trusted_roots() } else { RootCertStore::empty() };
    let mut config = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .map_err(broken)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

    let builder = Client::builder()
        .tls_backend_preconfigured(config)
        .redirect(redirect::Policy::custom(follow_within_origin))
        .referer(false)
        // Without pings, a dead HTTP/2 connection stays in the pool and takes every retry with it.
        .http2_keep_alive_interval(PING_INTERVAL);
    // A proxy's loopback is not ours. For other hosts reqwest reads the proxy variables.
    if local { builder.no_proxy() } else { builder }.build().map_err(broken)
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time")]
pub(super) fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn proxy_uses_tls() -> bool {
    let names = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
    names.into_iter().filter_map(|name| env::var(name).ok()).any(|proxy| proxy.starts_with("https:"))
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

/// Another origin gets neither the headers nor the prompt. Other statuses would turn the POST into a GET.
fn follow_within_origin(attempt: redirect::Attempt) -> redirect::Action {
    let keeps_body = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let same_origin = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
    if keeps_body && same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    ErrorCode::Internal.error(format!("The HTTP client could not be set up: {cause}. Please report this."))
}
