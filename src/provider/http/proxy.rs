//! The proxy that the environment names, and the hosts that it leaves out.

use crate::protocol::{ErrorCode, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use std::env;
use url::Url;

pub struct Proxy {
    /// The variable that names it.
    pub variable: &'static str,
    /// `None` if the variable cannot be used. Its calls then fail, since going straight would pass the proxy by.
    way: Option<Intercept>,
    no_proxy: String,
}

impl Proxy {
    /// The proxy for `https` URLs, or for `http` ones.
    pub fn from_env(tls: bool) -> Option<Self> {
        let own: &[_] = match tls {
            true => &["HTTPS_PROXY", "https_proxy"],
            false if env::var_os("REQUEST_METHOD").is_none() => &["HTTP_PROXY", "http_proxy"],
            // Under CGI, a request's `Proxy` header sets HTTP_PROXY, and Windows ignores a name's case.
            false if cfg!(windows) => &[],
            false => &["http_proxy"],
        };
        let (variable, value) = first_set(own).or_else(|| first_set(&["ALL_PROXY", "all_proxy"]))?;
        let no_proxy = first_set(&["NO_PROXY", "no_proxy"]).map(|(_, list)| list).unwrap_or_default();
        Some(Self { variable, way: parse(&value), no_proxy })
    }

    pub fn way(&self) -> Result<&Intercept> {
        self.way.as_ref().ok_or_else(|| {
            // The value may hold a password, so it is not quoted.
            ErrorCode::InvalidArgument.error(format!(
                "{} is not an HTTP or HTTPS proxy's URL. Write it as http://user:password@host:port, with the \
                 password percent-encoded, or name the model's host in NO_PROXY.",
                self.variable
            ))
        })
    }

    pub fn uses_tls(&self) -> bool {
        self.way.as_ref().is_some_and(|way| way.uri().scheme_str() == Some("https"))
    }

    pub fn carries(&self, to: &Uri) -> bool {
        let port = format!(":{}", to.port_u16().unwrap_or(if to.scheme_str() == Some("https") { 443 } else { 80 }));
        // The matcher knows domains, addresses and ranges, but no port, brackets or `*.`, and no `*` for an address.
        let entries = self.no_proxy.split(|c: char| c == ',' || c.is_whitespace());
        let hosts: Vec<&str> = entries
            .flat_map(|entry| [Some(entry), entry.strip_suffix(&port)].into_iter().flatten())
            .map(|host| host.strip_prefix("*.").unwrap_or(host).trim_matches(['[', ']']))
            .collect();
        !hosts.contains(&"*") && Matcher::builder().all("any").no(hosts.join(",")).build().intercept(to).is_some()
    }

    /// Its credentials, as they are sent and as a proxy might quote them.
    pub fn secrets(&self) -> Vec<String> {
        let Some(header) = self.way.as_ref().and_then(|way| way.basic_auth()?.to_str().ok()) else { return Vec::new() };
        let bytes = BASE64_STANDARD.decode(header.trim_start_matches("Basic ")).unwrap_or_default();
        let as_latin1: String = bytes.iter().copied().map(char::from).collect();
        let mut secrets = vec![header.to_owned()];
        for pair in [&*String::from_utf8_lossy(&bytes), &as_latin1] {
            let (user, password) = pair.split_once(':').unwrap_or_default();
            // A token may stand in the user's place.
            secrets.extend([pair, user, password].map(str::to_owned));
        }
        secrets
    }
}

fn first_set(names: &[&'static str]) -> Option<(&'static str, String)> {
    names.iter().find_map(|&name| {
        let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

fn parse(value: &str) -> Option<Intercept> {
    let url = if value.contains("://") { Url::parse(value) } else { Url::parse(&format!("http://{value}")) }.ok()?;
    // A `/`, `?` or `#` in a password ends the host early, so that the user's name is taken for it.
    let is_cut = url[url::Position::BeforePath..].contains('@');
    if is_cut || !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    Matcher::builder().all(&url[..url::Position::AfterPort]).build().intercept(&Uri::from_static("http://any"))
}
