//! What the status of a reply means. Requests, pages, tests and rehearsals share this.

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use retoma_model::{ErrorKind, Failure, HttpReply, Millis, Rejection, duration};
use serde_json::Value;
use std::fmt::Display;

/// The failure that a bad status stands for. `is_repeat` is true if an earlier send had the same idempotency key.
/// The names in `headers` are in lower case.
pub fn classify_status(request: impl Display, status: u16, headers: Value, is_repeat: bool) -> Failure {
    // From 521 on, these are a proxy's failures to connect to the server behind it.
    let is_unserved = matches!(status, 501 | 503 | 505 | 511 | 521..=523 | 525 | 526);
    // The server may still be working on the earlier send.
    let is_transient = matches!(status, 408 | 425 | 429) || status == 409 && is_repeat;
    Failure {
        code: status.into(),
        permanent: status < 500 && !is_transient,
        // Servers answer 302 both after a write and instead of one, as when a session has expired.
        maybe_done: status >= 500 && !is_unserved || matches!(status, 302 | 303),
        retry_after: parse_retry_after(&headers),
        rejection: if is_unserved { Rejection::Presumed } else { Rejection::None },
        reply: Some(Box::new(HttpReply { status, headers, is_refusal: true })),
        ..Failure::new(ErrorKind::Http, format!("{request} answered {status}"))
    }
}

fn parse_retry_after(headers: &Value) -> Option<Millis> {
    let value = headers["retry-after"].as_str()?.trim();
    let seconds = value.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0).or_else(|| {
        // Against the server's own clock, which ours may not agree with.
        let now = headers["date"].as_str().and_then(parse_date).unwrap_or_else(Timestamp::now);
        Some(parse_date(value)?.duration_since(now).as_secs_f64())
    })?;
    Some(((seconds * 1000.0).ceil() as Millis).min(duration::LONGEST))
}

/// HTTP's three forms, or a mail's form with any zone.
fn parse_date(text: &str) -> Option<Timestamp> {
    let as_http = httpdate::parse_http_date(text).ok().and_then(|time| time.try_into().ok());
    as_http.or_else(|| DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_5xx_may_have_taken_effect_unless_it_says_that_it_was_not_served() {
        let unserved: Vec<_> =
            (500..600).filter(|status| !classify_status("", *status, Value::Null, false).maybe_done).collect();
        assert_eq!(unserved, [501, 503, 505, 511, 521, 522, 523, 525, 526]);
    }

    #[test]
    fn a_409_is_permanent_only_for_a_first_send() {
        assert_eq!(
            [false, true].map(|is_repeat| classify_status("", 409, Value::Null, is_repeat).permanent),
            [true, false]
        );
    }
}
