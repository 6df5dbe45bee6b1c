//! OpenTelemetry traces: a span for each run, step and attempt.
//!
//! A run outlives the process that starts it, so its spans are built from its masked events, with ids that any node
//! can derive, and not from the scopes of this process.

mod spans;

pub(crate) use spans::Trace;

use opentelemetry::trace::{SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId};
use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, Config, SamplingDecision, SpanProcessor};
use std::time::Duration;

const DEFAULT_QUEUE_SIZE: usize = 16_384;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Exporter {
    processor: BatchSpanProcessor,
    /// Holds the sampler that `OTEL_TRACES_SAMPLER` chooses.
    config: Config,
    scope: InstrumentationScope,
}

fn get_setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Exporter {
    /// `None` unless the standard variables name an endpoint.
    pub fn from_environment() -> Result<Option<Self>, String> {
        let has_endpoint =
            get_setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or(get_setting("OTEL_EXPORTER_OTLP_ENDPOINT")).is_some();
        if !has_endpoint || get_setting("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let protocol = get_setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or(get_setting("OTEL_EXPORTER_OTLP_PROTOCOL"));
        if let Some(protocol) = protocol.filter(|protocol| protocol != "http/protobuf") {
            return Err(format!("the protocol is `{protocol}`, and only `http/protobuf` is supported"));
        }
        let exporter =
            opentelemetry_otlp::SpanExporter::builder().with_http().build().map_err(|cause| cause.to_string())?;
        let batches = match get_setting("OTEL_BSP_MAX_QUEUE_SIZE") {
            Some(_) => BatchConfigBuilder::default(),
            None => BatchConfigBuilder::default().with_max_queue_size(DEFAULT_QUEUE_SIZE),
        };
        let mut processor = BatchSpanProcessor::builder(exporter).with_batch_config(batches.build()).build();
        processor.set_resource(&match get_setting("OTEL_SERVICE_NAME") {
            Some(_) => Resource::builder().build(),
            None => Resource::builder().with_service_name("retoma").build(),
        });
        let scope = InstrumentationScope::builder("retoma").with_version(env!("CARGO_PKG_VERSION")).build();
        Ok(Some(Self { processor, config: Config::default(), scope }))
    }

    fn is_sampled(&self, trace_id: TraceId, parent: Option<SpanContext>, name: &str) -> bool {
        let context = parent.map(|parent| Context::new().with_remote_span_context(parent));
        let result = self.config.sampler.should_sample(context.as_ref(), trace_id, name, &SpanKind::Internal, &[], &[]);
        result.decision == SamplingDecision::RecordAndSample
    }

    /// It blocks.
    pub fn flush(&self) {
        self.processor.shutdown_with_timeout(FLUSH_TIMEOUT).ok();
    }
}

/// `None` for a header that W3C Trace Context says to ignore.
fn parse_traceparent(header: &str) -> Option<SpanContext> {
    let parts: Vec<_> = header.trim().split('-').collect();
    let [version, trace_id, span_id, flags, ref rest @ ..] = parts[..] else { return None };
    let is_hex = |(part, length): (&str, usize)| {
        part.len() == length && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_valid = [(version, 2), (trace_id, 32), (span_id, 16), (flags, 2)].into_iter().all(is_hex)
        && version != "ff"
        && (version != "00" || rest.is_empty());
    let flags = TraceFlags::new(u8::from_str_radix(flags, 16).ok()?);
    let context = SpanContext::new(
        TraceId::from_hex(trace_id).ok()?,
        SpanId::from_hex(span_id).ok()?,
        flags,
        true,
        Default::default(),
    );
    (is_valid && context.is_valid()).then_some(context)
}
