//! The one decision to repeat or give up, for `on_error` and for the retry block.

use retoma_flow::Pause;
use retoma_model::Millis;

/// The longest `Retry-After` that is obeyed.
pub const MAX_RETRY_AFTER: Millis = 3_600_000;

#[derive(Clone, Copy, Debug)]
pub struct RetryQuestion {
    /// The failures that count against `limit`, including this one.
    pub failure_count: u64,
    /// 0 is no limit.
    pub limit: u64,
    /// The failures since the last pass, including this one. Backoff grows with it.
    pub burst_length: u64,
    pub pause: Pause,
    /// From 0 to 1.
    pub jitter: f64,
    pub retry_after: Option<Millis>,
    pub time_left: Option<Millis>,
    pub is_fatal: bool,
    /// True if a repeat would send a write that is in doubt.
    pub holds_doubt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryDecision {
    Repeat { wait: Millis },
    GiveUp(GiveUpReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GiveUpReason {
    Limit,
    Doubt,
    Fatal,
    /// The wait would outlast the timeout.
    Timeout,
}

pub fn decide_retry(question: RetryQuestion) -> RetryDecision {
    let requested_wait = question.retry_after.unwrap_or(0).min(MAX_RETRY_AFTER);
    let wait = question.pause.wait(question.burst_length, question.jitter).max(requested_wait);
    RetryDecision::GiveUp(if question.limit != 0 && question.failure_count >= question.limit {
        GiveUpReason::Limit
    } else if question.holds_doubt {
        GiveUpReason::Doubt
    } else if question.is_fatal {
        GiveUpReason::Fatal
    } else if question.time_left.is_some_and(|time_left| wait > time_left) {
        GiveUpReason::Timeout
    } else {
        return RetryDecision::Repeat { wait };
    })
}

/// A number from 0 to 1 that depends only on the run and its progress, so that a crash does not change it.
pub fn compute_jitter(run_id: &str, action_count: u64) -> f64 {
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(run_id.as_bytes(), action_count);
    (hash >> 11) as f64 / (1u64 << 53) as f64
}

#[cfg(test)]
mod tests {
    use super::GiveUpReason::*;
    use super::RetryDecision::*;
    use super::*;

    const FIRST_FAILURE: RetryQuestion = RetryQuestion {
        failure_count: 1,
        limit: 3,
        burst_length: 1,
        pause: Pause { interval: 100, backoff: None },
        jitter: 0.0,
        retry_after: None,
        time_left: None,
        is_fatal: false,
        holds_doubt: false,
    };

    #[test]
    fn the_limit_counts_failures_and_zero_is_no_limit() {
        assert_eq!(decide_retry(RetryQuestion { failure_count: 2, ..FIRST_FAILURE }), Repeat { wait: 100 });
        assert_eq!(decide_retry(RetryQuestion { failure_count: 3, ..FIRST_FAILURE }), GiveUp(Limit));
        assert_eq!(decide_retry(RetryQuestion { failure_count: 9, limit: 0, ..FIRST_FAILURE }), Repeat { wait: 100 });
    }

    #[test]
    fn doubt_a_fatal_error_and_a_short_timeout_each_give_up() {
        assert_eq!(decide_retry(RetryQuestion { holds_doubt: true, ..FIRST_FAILURE }), GiveUp(Doubt));
        assert_eq!(decide_retry(RetryQuestion { is_fatal: true, ..FIRST_FAILURE }), GiveUp(Fatal));
        assert_eq!(decide_retry(RetryQuestion { time_left: Some(99), ..FIRST_FAILURE }), GiveUp(Timeout));
        assert_eq!(decide_retry(RetryQuestion { time_left: Some(100), ..FIRST_FAILURE }), Repeat { wait: 100 });
    }

    #[test]
    fn retry_after_lengthens_the_wait_up_to_an_hour() {
        let decide = |retry_after| decide_retry(RetryQuestion { retry_after: Some(retry_after), ..FIRST_FAILURE });
        assert_eq!([5, 700, u64::MAX].map(decide), [100, 700, MAX_RETRY_AFTER].map(|wait| Repeat { wait }));
    }
}
