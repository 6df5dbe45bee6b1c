//! Accepts connections, and cuts off requests that are too slow or too large.

use crate::Problem;
use axum::Router;
use axum::body::Bytes;
use axum::http::{Request, StatusCode};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use retoma_model::limits::{BODY_SIZE, Limit};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::time::Sleep;
use tower_service::Service;

/// How long a client has for a request's head, and as long again for its body.
pub static REQUEST_SECONDS: Limit = Limit::new("RETOMA_MAX_REQUEST_SECONDS", 30, 1);
const LARGEST_HEAD: usize = 64 << 10;
/// Accepting fails while the process is out of file descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

fn patience() -> Duration {
    Duration::from_secs(REQUEST_SECONDS.get() as u64)
}

/// It never returns. Dropping it closes the port, and leaves the open connections to `open`.
pub async fn accept(listener: TcpListener, router: Router, open: &GracefulShutdown) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(patience()).max_buf_size(LARGEST_HEAD);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let router = router.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            router.clone().call(request.map(|body| Bounded { body, received: 0, deadline: None }))
        });
        tokio::spawn(open.watch(http.serve_connection(TokioIo::new(stream), service)));
    }
}

/// A request's body, which fails with a [`Problem`] past its limits.
struct Bounded {
    body: Incoming,
    received: u64,
    /// Set only once the body keeps its reader waiting.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl Body for Bounded {
    type Data = Bytes;
    type Error = Problem;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Problem>>> {
        let refuse = |status, detail| Poll::Ready(Some(Err(Problem::new(status, detail))));
        if self.received.saturating_add(self.body.size_hint().lower()) > BODY_SIZE.get() as u64 {
            return refuse(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {BODY_SIZE}"));
        }
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            ready!(
                self.deadline.get_or_insert_with(|| Box::pin(tokio::time::sleep(patience()))).as_mut().poll(context)
            );
            return refuse(StatusCode::REQUEST_TIMEOUT, format!("the body took more seconds than {REQUEST_SECONDS}"));
        };
        if let Some(Ok(frame)) = &frame {
            self.received += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        Poll::Ready(frame.map(|frame| frame.map_err(|cause| Problem::bad_request(cause.to_string()))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
