//! Proxies and certificates. They come from the process's environment, so each call is made by a child process.

use super::{
    exchange::{END, call, config, hello, read_request, serve_text},
    *,
};
use crate::provider::http::cryptography;
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use std::{
    env,
    io::{BufReader, Write},
    net::TcpListener,
    process::Command,
    sync::Arc,
    thread,
};

const TLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/__test__/wire/tls");

#[tokio::test]
#[ignore = "the child process of the other tests here"]
async fn child() {
    let outcome = call(config(&env::var("BASE_URL").unwrap()), None).await;
    eprint!("{}", outcome.map_or_else(|error| error.message, |reply| text_of(&reply.content)));
}

/// The answer, or the error's message.
fn call_with(base_url: &str, variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["provider::tests::environment::child", "--exact", "--ignored", "--nocapture"]);
    let output = command.env_clear().env("BASE_URL", base_url).envs(variables.iter().copied()).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_proxy_carries_remote_calls_but_not_loopback_ones() {
    let (proxy, proxied) = serve_text(hello(Api::Chat) + END);
    let (local, _) = serve_text(hello(Api::Chat) + END);
    assert_eq!(call_with(&local, &[("HTTP_PROXY", &proxy)]), "Hi");
    assert!(proxied.try_recv().is_err());
    assert_eq!(call_with("http://model.invalid", &[("http_proxy", &proxy)]), "Hi");
    assert!(proxied.recv().unwrap().starts_with("POST http://model.invalid/chat/completions "));
}

#[test]
fn a_private_ca_is_trusted_once_it_is_named_even_with_no_system_roots() {
    let certificate = CertificateDer::from_pem_file(format!("{TLS}/loopback.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(format!("{TLS}/loopback-key.pem")).unwrap();
    let tls = ServerConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions().unwrap();
    let tls = Arc::new(tls.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().take(2) {
            let mut socket =
                BufReader::new(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket.unwrap()));
            if read_request(&mut socket).is_some() {
                socket.get_mut().write_all((hello(Api::Chat) + END).as_bytes()).unwrap();
            }
        }
    });
    assert!(call_with(&origin, &[]).contains("set NODE_EXTRA_CA_CERTS"));
    let ca = format!("{TLS}/ca.pem");
    assert_eq!(call_with(&origin, &[("NODE_EXTRA_CA_CERTS", &ca), ("SSL_CERT_FILE", "missing.pem")]), "Hi");
}
