//! Opens the way to a server: straight there, through a proxy's tunnel, or to a proxy that forwards plain HTTP.

use super::proxy::Proxy;
use futures_util::future::BoxFuture;
use hyper::Uri;
use hyper::header::{HeaderMap, HeaderValue, USER_AGENT};
use hyper::http::uri::Scheme;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector, proxy::Tunnel};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::net::TcpStream;
use tower_service::Service;

/// A peer that is gone is noticed within a minute, long before a model's silence would count.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
const PROBES: u32 = 3;

#[derive(Clone)]
pub struct Route(Arc<Ways>);

struct Ways {
    tcp: HttpConnector,
    to_proxy: HttpsConnector<HttpConnector>,
    proxy: Option<Proxy>,
}

impl Route {
    /// `tls` is for proxies that speak it.
    pub fn new(proxy: Option<Proxy>, tls: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(PROBE_INTERVAL));
        tcp.set_keepalive_interval(Some(PROBE_INTERVAL));
        tcp.set_keepalive_retries(Some(PROBES));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(PROBE_INTERVAL * 2));
        Self(Arc::new(Ways { to_proxy: (tcp.clone(), tls).into(), tcp, proxy }))
    }

    pub fn proxy_for(&self, to: &Uri) -> Option<&Proxy> {
        self.0.proxy.as_ref().filter(|proxy| proxy.carries(to))
    }

    /// What a request must carry for a proxy that forwards it. A tunnel's never reaches the server.
    pub fn forwarding_credentials(&self, to: &Uri) -> Option<HeaderValue> {
        let proxy = (to.scheme() == Some(&Scheme::HTTP)).then(|| self.proxy_for(to))??;
        proxy.way().ok()?.basic_auth().cloned()
    }

    async fn open(self, to: Uri) -> Result<Socket, <Self as Service<Uri>>::Error> {
        let Ways { tcp, to_proxy, .. } = &*self.0;
        let Some(proxy) = self.proxy_for(&to).map(Proxy::way).transpose()? else {
            return Ok(Socket { stream: tcp.clone().call(to).await?.into(), forwards: false });
        };
        if to.scheme() == Some(&Scheme::HTTP) {
            return Ok(Socket { stream: to_proxy.clone().call(proxy.uri().clone()).await?, forwards: true });
        }
        let named = HeaderMap::from_iter([(USER_AGENT, super::NAME)]);
        let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.clone()).with_headers(named);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(Socket { stream: tunnel.call(to).await?, forwards: false })
    }
}

impl Service<Uri> for Route {
    type Response = Socket;
    type Error = Box<dyn std::error::Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Socket, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, to: Uri) -> Self::Future {
        Box::pin(self.clone().open(to))
    }
}

pub struct Socket {
    stream: MaybeHttpsStream<TokioIo<TcpStream>>,
    /// It leads to a proxy, which must be told each request's whole URL.
    forwards: bool,
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.forwards)
    }
}

impl Read for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, into: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl Write for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
