//! Keeps a node's background tasks alive.

use futures_util::FutureExt;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

const RESTART_DELAY: Duration = Duration::from_millis(500);

/// Runs a task to its end, and starts it again after each panic.
pub async fn supervise<F: Future<Output = ()>>(name: &str, start: impl Fn() -> F) {
    while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
        tracing::error!(task = name, "a background task panicked, and is restarted");
        tokio::time::sleep(RESTART_DELAY).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[tokio::test]
    async fn a_task_is_restarted_after_a_panic_and_not_after_its_end() {
        let start_count = Cell::new(0);
        supervise("test", async || assert_ne!(start_count.replace(start_count.get() + 1), 0)).await;
        assert_eq!(start_count.get(), 2);
    }
}
