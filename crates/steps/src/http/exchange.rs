//! Sends one request, and knows whether it left when no answer comes.

use crate::util::{before, timed_out};
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use reqwest::{Body, Client, Request, Response};
use retoma_model::Failure;
use retoma_net::http::Target;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll};
use tokio::time::Instant;

pub async fn exchange(
    client: &Client,
    mut request: Request,
    target: &Target,
    deadline: Option<Instant>,
) -> Result<Response, Failure> {
    let started = Arc::new(AtomicBool::new(false));
    let body = request.body_mut().take().unwrap_or_else(|| Bytes::new().into());
    *request.body_mut() = Some(Body::wrap(WatchedBody { body, started: started.clone() }));
    let mut pending = Box::pin(client.execute(request));
    if let Some(outcome) = before(deadline, &mut pending).await {
        return outcome.map_err(|problem| target.classify_error(&problem));
    }
    // Until there is a connection the pending request owns its body, so the body ends exactly when it does.
    let body_lived = Arc::strong_count(&started) > 1;
    drop(pending);
    if body_lived && Arc::strong_count(&started) == 1 && !started.load(SeqCst) {
        return Err(timed_out(format_args!("{target}: connecting to {}", target.get_server()), false));
    }
    Err(timed_out(target, true))
}

struct WatchedBody {
    body: Body,
    started: Arc<AtomicBool>,
}

impl http_body::Body for WatchedBody {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        self.started.store(true, SeqCst);
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
