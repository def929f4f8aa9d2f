//! Reads a response's body: a reply, whose deltas are passed on as they arrive, or an error.

use super::{Decoder, Failure, decode::Progress, http::network_failure};
use crate::protocol::{Delta, Error, ErrorCode, Reply, Result};
use bytes::Bytes;
use reqwest::{Response, Version, header};
use std::mem::take;
use std::time::Duration;
use std::{future::poll_fn, pin::pin, task::Poll};
use tokio::time::{Instant, sleep, timeout};
use url::Url;

/// How long the usage may lag behind a reply's ending, or an error's body behind its status.
const TRAILER_WAIT: Duration = Duration::from_secs(5);
/// How long the body's end may lag behind its last event. Seeing the end lets the connection be used again.
const CLOSE_WAIT: Duration = Duration::from_millis(100);
/// The most of a stream that is decoded before its deltas are sent on.
const MAX_BATCH_BYTES: usize = 32 << 10;
/// The most of an error's body that is read.
const MAX_ERROR_BYTES: usize = 64 << 10;

/// Takes a reply's deltas as they arrive.
pub trait DeltaSink: Send {
    /// Takes the deltas of one network read. The socket is not read meanwhile, and that does not count as silence.
    fn send(&mut self, deltas: Vec<Delta>) -> impl Future<Output = ()> + Send;
}

pub async fn read_reply(
    mut response: Response,
    mut decoder: Decoder,
    idle_timeout: Duration,
    sink: &mut impl DeltaSink,
) -> Result<Reply, Failure> {
    // The headers would keep the connection's first read buffer for as long as the stream lasts.
    take(response.headers_mut());
    let reply = feed(&mut response, &mut decoder, idle_timeout, sink).await.and_then(|()| decoder.finish());
    forward(&mut decoder, sink).await;
    reply
}

async fn feed(
    response: &mut Response,
    decoder: &mut Decoder,
    idle_timeout: Duration,
    sink: &mut impl DeltaSink,
) -> Result<(), Failure> {
    let (mut progress, mut advanced_at) = (Progress::Open, Instant::now());
    // Putting off one timer costs far less than setting a new one for each token.
    let mut silence = pin!(sleep(idle_timeout));
    loop {
        let wait = match progress {
            Progress::Open => idle_timeout,
            Progress::Ended => TRAILER_WAIT.saturating_sub(advanced_at.elapsed()),
            Progress::Closed => CLOSE_WAIT.saturating_sub(advanced_at.elapsed()),
        };
        silence.as_mut().reset(Instant::now() + wait.min(idle_timeout));
        let mut next = tokio::select! {
            biased;
            read = response.chunk(), if !wait.is_zero() => Some(read),
            () = &mut silence => return match progress {
                Progress::Open => Err(timed_out(response.url(), idle_timeout).into()),
                // Past its ending a reply is whole, whatever becomes of the connection.
                _ => Ok(()),
            },
        };
        let mut batched = 0;
        while let Some(read) = next {
            let bytes = match read {
                Ok(Some(bytes)) => bytes,
                Err(error) if decoder.progress() == Progress::Open => {
                    return Err(network_failure(response.url(), None, error));
                }
                _ => return Ok(()),
            };
            batched += bytes.len().max(1);
            decoder.feed(bytes)?;
            next = if batched < MAX_BATCH_BYTES { already_received(response).await } else { None };
        }
        let has_advanced = forward(decoder, sink).await || decoder.progress() != progress;
        progress = decoder.progress();
        if has_advanced && progress != Progress::Open {
            advanced_at = Instant::now();
        }
    }
}

/// Gives the next chunk if it needs no waiting. One network read may hold hundreds, which HTTP/1.1's task hands over
/// one at a time, so that task gets one turn first. `yield_now` would also poll the OS for each.
async fn already_received(response: &mut Response) -> Option<reqwest::Result<Option<Bytes>>> {
    let mut needs_turn = response.version() < Version::HTTP_2;
    let mut chunk = pin!(response.chunk());
    poll_fn(|context| match chunk.as_mut().poll(context) {
        Poll::Ready(read) => Poll::Ready(Some(read)),
        Poll::Pending if !take(&mut needs_turn) => Poll::Ready(None),
        Poll::Pending => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}

/// Sends the decoder's deltas on, and says whether there were any.
async fn forward(decoder: &mut Decoder, sink: &mut impl DeltaSink) -> bool {
    let deltas = decoder.take_deltas();
    let any = !deltas.is_empty();
    if any {
        sink.send(deltas).await;
    }
    any
}

/// Reads a response whose status is not a success.
pub async fn read_error(mut response: Response, idle_timeout: Duration) -> Failure {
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
    let mut body = Vec::new();
    let reading = async {
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(bytes)) = response.chunk().await
        {
            body.extend_from_slice(&bytes);
        }
    };
    // The status stands even if its body never ends, or is no text.
    timeout(TRAILER_WAIT.min(idle_timeout), reading).await.ok();
    Failure::reported(Some(status), &String::from_utf8_lossy(&body)).with_advice(response.headers())
}

pub fn timed_out(url: &Url, idle_timeout: Duration) -> Error {
    let (origin, ms) = (url.origin().ascii_serialization(), idle_timeout.as_millis());
    ErrorCode::Timeout.error(format!(
        "The model server at {origin} sent nothing for {ms} ms. Check that it is up, or raise `idleTimeoutMs`."
    ))
}
