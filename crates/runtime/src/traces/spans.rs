//! The open spans of one run.

use super::{Exporter, parse_traceparent};
use crate::{HistoryEvent, RunResult};
use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanContext, SpanKind, Status as SpanStatus, TraceFlags};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, SpanData, SpanProcessor};
use retoma_flow::{Name, text_of};
use retoma_machine::{EventKind, Status};
use retoma_mask::Masked;
use retoma_model::Millis;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, UNIX_EPOCH};

/// Past this many spans of one run, only those with an error are exported, and those that were open by then.
const MAX_SPAN_COUNT: u64 = 10_000;
/// With fewer open spans, each round looks for those whose steps a jump or an error has left.
const MIN_SWEEP_COUNT: usize = 64;
/// The low bits of a span's id hold the number of an attempt, and the others the serial of a frame.
const ATTEMPT_BITS: u32 = 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Trace {
    trace_id: u128,
    parent_id: u64,
    /// Of the run's span. The ids of the others derive from it.
    span_id: u64,
    is_sampled: bool,
    /// `None` once the run has ended. A resume then starts another span.
    started_at: Option<Millis>,
    span_count: u64,
    /// Holds `steps` only in the commit that releases the run, so that no other commit grows with them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    parked_steps: BTreeMap<u64, StepSpan>,
    /// By the serial of their frames.
    #[serde(skip)]
    steps: BTreeMap<u64, StepSpan>,
    #[serde(skip)]
    next_sweep_count: usize,
}

#[derive(Serialize, Deserialize)]
struct StepSpan {
    step: Name,
    item: Option<u64>,
    parent_id: u64,
    is_exported: bool,
    started_at: Millis,
    last_seen_at: Millis,
    attempt_count: u64,
    /// Set while an attempt is open.
    attempt_started_at: Option<Millis>,
    /// Its kind and its masked text.
    error: Option<(String, String)>,
}

/// A span that has ended.
struct Span {
    ids: [u64; 2],
    name: String,
    times: [Millis; 2],
    attributes: Vec<KeyValue>,
    error: Option<(String, String)>,
}

fn create_span_id() -> u64 {
    u64::from_be_bytes(RandomIdGenerator::default().new_span_id().to_bytes())
}

impl Trace {
    pub fn start(exporter: &Exporter, flow: &str, traceparent: Option<&str>, now: Millis) -> Self {
        let parent = traceparent.and_then(parse_traceparent);
        let trace_id =
            parent.as_ref().map_or_else(|| RandomIdGenerator::default().new_trace_id(), SpanContext::trace_id);
        Self {
            trace_id: u128::from_be_bytes(trace_id.to_bytes()),
            parent_id: parent.as_ref().map_or(0, |parent| u64::from_be_bytes(parent.span_id().to_bytes())),
            span_id: create_span_id(),
            is_sampled: exporter.is_sampled(trace_id, parent, flow),
            started_at: Some(now),
            span_count: 0,
            parked_steps: BTreeMap::new(),
            steps: BTreeMap::new(),
            next_sweep_count: 0,
        }
    }

    pub fn park(&mut self) {
        self.parked_steps.append(&mut self.steps);
    }

    pub fn take_up(&mut self, now: Millis) {
        self.steps.append(&mut self.parked_steps);
        self.started_at.get_or_insert(now);
    }

    fn derive_id(&self, serial: u64, attempt: u64) -> u64 {
        self.span_id.wrapping_add(((serial + 1) << ATTEMPT_BITS) + attempt % (1 << ATTEMPT_BITS))
    }

    /// The span of the step on top of `frames`, which starts now unless it is open.
    fn open_step(
        &mut self,
        [serial, parent]: [Option<u64>; 2],
        step: &Name,
        item: Option<u64>,
        now: Millis,
    ) -> Option<(u64, &mut StepSpan)> {
        let serial = serial?;
        if !self.steps.contains_key(&serial) {
            let get_attempt =
                |parent| self.steps.get(&parent).and_then(|span| span.attempt_started_at.map(|_| span.attempt_count));
            let parent_id =
                parent.map_or(self.span_id, |parent| self.derive_id(parent, get_attempt(parent).unwrap_or(0)));
            self.span_count += 1;
            let span = StepSpan {
                step: step.clone(),
                item,
                parent_id,
                is_exported: self.span_count < MAX_SPAN_COUNT,
                started_at: now,
                last_seen_at: now,
                attempt_count: 0,
                attempt_started_at: None,
                error: None,
            };
            self.steps.insert(serial, span);
        }
        self.steps.get_mut(&serial).map(|span| (serial, span))
    }

    /// Starts an attempt of a step, and returns its `traceparent`.
    pub fn start_attempt(
        &mut self,
        frames: [Option<u64>; 2],
        step: &Name,
        item: Option<u64>,
        now: Millis,
    ) -> Option<String> {
        let (serial, span) = self.open_step(frames, step, item, now)?;
        span.attempt_count += u64::from(span.attempt_started_at.is_none());
        span.attempt_started_at.get_or_insert(now);
        let (attempt, is_exported) = (span.attempt_count, span.is_exported);
        self.span_count += 1;
        let span_id = if is_exported { self.derive_id(serial, attempt) } else { self.span_id };
        Some(format!("00-{:032x}-{span_id:016x}-0{}", self.trace_id, u8::from(self.is_sampled)))
    }

    /// `is_retry_block` tells whether the event's step makes its attempts without tasks.
    pub fn add_event(&mut self, exporter: &Exporter, event: &Masked<HistoryEvent>, is_retry_block: bool) {
        use EventKind::*;
        let is_relevant = matches!(
            event.kind,
            Started
                | Passed { .. }
                | Failed { .. }
                | Attempt { .. }
                | Waiting { .. }
                | AwaitingSignal { .. }
                | Asked { .. }
        );
        let Some(step) = event.step.as_ref().filter(|_| is_relevant) else { return };
        let Some((serial, span)) = self.open_step(event.frames, step, event.item, event.at) else { return };
        span.last_seen_at = event.at;
        match &event.kind {
            Started if is_retry_block => _ = self.start_attempt(event.frames, step, event.item, event.at),
            Passed { .. } => {
                span.error = None;
                self.close_step(exporter, serial);
            }
            Failed { kind, error, .. } => {
                span.error = Some((text_of(&json!(kind)).into(), error.clone()));
                self.close_attempt(exporter, serial);
            }
            Attempt { wait, .. } => {
                span.error = Some(("not_successful".into(), "the attempt has failed".into()));
                self.close_attempt(exporter, serial);
                wait.and_then(|wait| self.start_attempt(event.frames, step, event.item, event.at + wait));
            }
            _ => {}
        }
    }

    fn close_attempt(&mut self, exporter: &Exporter, serial: u64) {
        let Some(started_at) = self.steps.get_mut(&serial).and_then(|span| span.attempt_started_at.take()) else {
            return;
        };
        let span = &self.steps[&serial];
        let (ids, mut attributes) =
            ([self.derive_id(serial, span.attempt_count), self.derive_id(serial, 0)], span.list_attributes());
        attributes.push(KeyValue::new("retoma.attempt", span.attempt_count as i64));
        if span.is_exported {
            let (name, times) = (format!("attempt {}", span.step), [started_at, span.last_seen_at]);
            self.export(exporter, Span { ids, name, times, attributes, error: span.error.clone() });
        }
    }

    fn close_step(&mut self, exporter: &Exporter, serial: u64) {
        self.close_attempt(exporter, serial);
        if let Some(span) = self.steps.remove(&serial).filter(|span| span.is_exported || span.error.is_some()) {
            let ids = [self.derive_id(serial, 0), if span.is_exported { span.parent_id } else { self.span_id }];
            let (name, times) = (format!("step {}", span.step), [span.started_at, span.last_seen_at]);
            self.export(exporter, Span { ids, name, times, attributes: span.list_attributes(), error: span.error });
        }
    }

    /// Ends the spans whose frames are gone, at a cost that does not grow with the number of fibers.
    pub fn close_left_steps<I: Iterator<Item = u64>>(
        &mut self,
        exporter: &Exporter,
        list_frames: impl FnOnce() -> I,
        now: Millis,
    ) {
        if !(MIN_SWEEP_COUNT..self.next_sweep_count).contains(&self.steps.len()) {
            let live: HashSet<_> = list_frames().collect();
            for serial in self.steps.keys().copied().filter(|serial| !live.contains(serial)).collect::<Vec<_>>() {
                self.steps
                    .get_mut(&serial)
                    .filter(|span| span.error.is_none())
                    .into_iter()
                    .for_each(|span| span.last_seen_at = now);
                self.close_step(exporter, serial);
            }
            self.next_sweep_count = 2 * self.steps.len();
        }
    }

    pub fn end(&mut self, exporter: &Exporter, result: &Masked<RunResult>) {
        let now = result.ended_at.unwrap_or_default();
        self.next_sweep_count = 0;
        self.close_left_steps(exporter, std::iter::empty, now);
        let status = result.status.as_str();
        let attributes = [("retoma.run", &*result.id), ("retoma.flow", &result.flow), ("retoma.status", status)];
        let error = result.error.as_ref().map(|error| (text_of(&json!(error.kind)).into(), error.error.clone()));
        let span = Span {
            ids: [self.span_id, self.parent_id],
            name: format!("run {}", result.flow),
            times: [self.started_at.take().unwrap_or(now), now],
            attributes: attributes.map(|(key, value)| KeyValue::new(key, value.to_owned())).into(),
            error: error.or_else(|| {
                (result.status != Status::Succeeded).then(|| (status.into(), format!("the run ended {status}")))
            }),
        };
        self.export(exporter, span);
        (self.parent_id, self.span_id, self.span_count) = (self.span_id, create_span_id(), 0);
    }

    fn export(
        &self,
        exporter: &Exporter,
        Span { ids: [id, parent_id], name, times: [start, end], mut attributes, error }: Span,
    ) {
        if !self.is_sampled {
            return;
        }
        attributes.extend(error.as_ref().map(|(kind, _)| KeyValue::new("error.type", kind.clone())));
        exporter.processor.on_end(SpanData {
            span_context: SpanContext::new(
                self.trace_id.into(),
                id.into(),
                TraceFlags::SAMPLED,
                false,
                Default::default(),
            ),
            parent_span_id: parent_id.into(),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: name.into(),
            start_time: UNIX_EPOCH + Duration::from_millis(start),
            end_time: UNIX_EPOCH + Duration::from_millis(end.max(start)),
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: error.map_or(SpanStatus::Unset, |(_, text)| SpanStatus::error(text)),
            instrumentation_scope: exporter.scope.clone(),
        });
    }
}

impl StepSpan {
    fn list_attributes(&self) -> Vec<KeyValue> {
        let item = self.item.map(|index| KeyValue::new("retoma.item", index as i64));
        [KeyValue::new("retoma.step", self.step.clone())].into_iter().chain(item).collect()
    }
}
