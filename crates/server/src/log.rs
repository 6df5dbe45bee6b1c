//! Writes this crate's `tracing` events as one JSON object a line, on stderr.

use serde_json::{Map, Value};
use std::io::Write;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Libraries stay silent, since no masker has seen what they would say.
pub fn install(level: &str) -> Result<(), String> {
    let levels = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG];
    let found = levels.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(level));
    let level = found.ok_or_else(|| format!("RETOMA_LOG must be error, warn, info or debug, not `{level}`"))?;
    let subscriber = tracing_subscriber::registry().with(Targets::new().with_target("retoma", level)).with(JsonLines);
    tracing::subscriber::set_global_default(subscriber).map_err(|cause| cause.to_string())
}

struct JsonLines;

struct Line(Map<String, Value>);

impl Visit for Line {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let head = [
            ("time", format!("{:.3}", jiff::Timestamp::now())),
            ("level", event.metadata().level().as_str().to_lowercase()),
        ];
        let mut line = Line(head.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        event.record(&mut line);
        // A log that cannot be written, as on a full disk, must not stop the server.
        std::io::stderr().write_all(format!("{}\n", Value::Object(line.0)).as_bytes()).ok();
    }
}

/// An event whose level is known only at run time.
macro_rules! log_at {
    ($level:expr, $($fields:tt)*) => {
        match $level {
            tracing::Level::ERROR => tracing::error!($($fields)*),
            tracing::Level::WARN => tracing::warn!($($fields)*),
            tracing::Level::INFO => tracing::info!($($fields)*),
            _ => tracing::debug!($($fields)*),
        }
    };
}
pub(crate) use log_at;
