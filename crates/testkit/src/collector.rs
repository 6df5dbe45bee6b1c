//! Receives OTLP over HTTP, and decodes it with OpenTelemetry's own Python package.

use crate::django::create_python_command;
use crate::{Reply, Upstream};
use serde_json::Value;

/// Concatenated messages are one message with all their spans.
const DECODE_SCRIPT: &str = "
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
import base64, json
request = json.loads(MessageToJson(ExportTraceServiceRequest.FromString(open('requests', 'rb').read())))
spans = [span for resource in request.get('resourceSpans', []) for scope in resource['scopeSpans'] for span in scope['spans']]
for span in spans:
    span.update({key: base64.b64decode(span.get(key, '')).hex() for key in ('traceId', 'spanId', 'parentSpanId')})
print(json.dumps(spans))
";

pub struct Collector(Upstream);

impl Collector {
    pub fn start() -> Self {
        let upstream = Upstream::start();
        upstream.handle("/v1/traces", |_| Reply::status(200));
        Self(upstream)
    }

    pub fn get_endpoint(&self) -> String {
        self.0.url("")
    }

    /// In OTLP's JSON form.
    pub fn list_spans(&self) -> Vec<Value> {
        let directory = tempfile::tempdir().unwrap();
        let bodies: Vec<_> = self.0.calls_to("/v1/traces").into_iter().flat_map(|call| call.body).collect();
        std::fs::write(directory.path().join("requests"), bodies).unwrap();
        let output = create_python_command(directory.path()).args(["-c", DECODE_SCRIPT]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }
}
