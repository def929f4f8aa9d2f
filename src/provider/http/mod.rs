//! HTTP clients, with their roots of trust and their proxies.

mod client;
mod proxy;
mod route;

pub use client::{Address, Client};
pub use proxy::Proxy;

use crate::protocol::{Error, ErrorCode, Result};
use hyper::header::HeaderValue;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use std::{env, net::IpAddr, sync::Arc};
use tokio::sync::OnceCell;
use url::{Host, Url};

pub const NAME: HeaderValue = HeaderValue::from_static(concat!("runspool/", env!("CARGO_PKG_VERSION")));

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
    let is_ours = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => is_ours(address.into()),
        Some(Host::Ipv6(address)) => is_ours(address.to_canonical()),
        None => false,
    }
}

fn build(local: bool, tls: bool) -> Result<Client> {
    // A proxy's loopback is not ours.
    let proxy = if local { None } else { Proxy::from_env(tls) };
    // Reading the system's roots is most of a cold start, and plain HTTP has no use for them.
    let roots =
        if tls || proxy.as_ref().is_some_and(Proxy::uses_tls) { trusted_roots() } else { RootCertStore::empty() };
    let config = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .map_err(broken)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Client::new(proxy, config))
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

fn broken(cause: impl std::fmt::Display) -> Error {
    ErrorCode::Internal.error(format!("The HTTP client could not be set up: {cause}. Please report this."))
}
