//! A request's URL and headers, checked without ever showing their values.

use super::Api;
use super::http::{Address, NAME};
use crate::protocol::{Error, ErrorCode, Result};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use std::collections::BTreeMap;
use url::Url;

pub fn invalid(message: impl Into<String>) -> Error {
    ErrorCode::InvalidArgument.error(message)
}

pub fn request_address(api: Api, base_url: &str) -> Result<Address> {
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
    Address::new(url).ok_or_else(|| invalid("`baseURL` is too long, or has a character that HTTP does not allow."))
}

pub fn key_header(api: Api, key: &str) -> Result<Option<HeaderValue>> {
    // A key read from a file often ends in a line break.
    let key = key.trim();
    if key.is_empty() {
        return Ok(None);
    }
    let scheme = if api == Api::Messages { "" } else { "Bearer " };
    let value = secret_value(&format!("{scheme}{key}"));
    value.map(Some).ok_or_else(|| invalid("`apiKey` must be printable ASCII on one line. Check how it was copied."))
}

pub fn request_headers(api: Api, custom: &BTreeMap<String, String>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(header::USER_AGENT, NAME);
    headers.insert(header::ACCEPT, HeaderValue::from_static("*/*"));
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
