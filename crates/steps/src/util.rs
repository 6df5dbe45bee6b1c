//! Small tools that several kinds of step share.

use aws_lc_rs::digest::{SHA256, digest};
use retoma_model::{ErrorKind, Failure};
use tokio::time::Instant;

/// The result of `work`, or `None` if the deadline came first.
pub async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => tokio::time::timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

pub fn timed_out(what: impl std::fmt::Display, maybe_done: bool) -> Failure {
    Failure { maybe_done, ..Failure::new(ErrorKind::Timeout, format!("{what} timed out")) }
}

pub fn sha256(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()).as_ref())
}
