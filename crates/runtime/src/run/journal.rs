//! Takes the machine's outputs through the masker, and holds them for the next commit.

use super::Run;
use super::alerts::{AlertCounts, Sequel, create_question_mail};
use crate::outbox::Alert;
use crate::samples::Sample;
use crate::traces::Trace;
use crate::{EvidenceRecord, HistoryEvent, Labels, OpenQuestion, RunName, ScreenshotNote};
use futures_util::future::OptionFuture;
use retoma_flow::StepId;
use retoma_machine::{
    Event, EventKind, Evidence, FiberId, Machine, Memory, Output, PagePool, Question, Response, Topic, WorkTask,
    warning,
};
use retoma_mask::{Masked, Masker};
use retoma_model::limits::MAX_SAMPLE_BYTES;
use retoma_model::{Millis, json_text};
use retoma_steps::Session;
use retoma_store::{AuditEntry, StoredEvidence, StoredQuestion};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

/// Samples are of first passes, so only the first marks after them matter.
const MAX_LATER_MARKS: usize = 1000;
/// A run shorter than this stores all its samples in one record.
const SAMPLE_DELAY: Millis = 1000;
const MAX_LOG_LINES: usize = 12;
const MAX_LOG_LINE_BYTES: usize = 300;

/// What the driver must remember of a run, stored before the machine's state.
#[derive(Default, Serialize, Deserialize)]
pub struct RunMetadata {
    pub started_at: Millis,
    #[serde(rename = "dir")]
    pub directory: PathBuf,
    #[serde(rename = "events")]
    pub event_count: u64,
    #[serde(rename = "evidence")]
    pub evidence_count: u64,
    #[serde(rename = "mailed")]
    pub alerts: AlertCounts,
    /// The latest log lines, for evidence.
    pub log: VecDeque<String>,
    #[serde(default)]
    pub sample_list_count: u64,
    /// As they are stored.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The numbers of the questions that are stored as open.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub open_questions: BTreeSet<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
}

#[derive(Default)]
pub struct Journal {
    pub metadata: RunMetadata,
    pub events: Vec<Masked<HistoryEvent>>,
    pub samples: Vec<Sample>,
    sampled_steps: HashSet<StepId>,
    /// How many marks the masker had after the last commit.
    pub mark_count: usize,
    later_mark_count: usize,
    pub evidence: Vec<StoredEvidence>,
    pub alerts: Vec<(u64, Masked<String>)>,
    pub remembered: HashMap<String, Memory>,
    pub consumed_signals: Vec<String>,
    pub questions: Vec<StoredQuestion>,
    pub response: Option<Response>,
    pub audit_entry: Option<AuditEntry>,
}

impl Journal {
    pub fn new(metadata: RunMetadata, machine: &Machine) -> Self {
        let input = machine.get_input();
        let is_sampled = metadata.sample_list_count == 0
            && !input.is_larger_than(MAX_SAMPLE_BYTES)
            && input.as_object().is_none_or(|map| !map.is_empty());
        let samples = is_sampled.then(|| Sample::from_output(None, None, Value::clone(input), machine.masker()));
        Self {
            metadata,
            samples: Vec::from_iter(samples),
            mark_count: machine.masker().marks().len(),
            ..Self::default()
        }
    }

    /// The stored questions that the machine no longer waits for.
    pub fn take_closed_questions(&mut self, machine: &Machine) -> Vec<u64> {
        let awaited =
            std::cell::LazyCell::new(|| machine.list_waits().map(|open| &open.wait.topic).collect::<HashSet<_>>());
        self.metadata.open_questions.extract_if(.., |number| !awaited.contains(&Topic::Question(*number))).collect()
    }

    /// Also holds the marks made since the last commit, which earlier samples may contain.
    pub fn take_samples(&mut self, masker: &Masker, is_last_commit: bool, now: Millis) -> Vec<Sample> {
        let new_marks = masker.marks().skip(self.mark_count).take(MAX_LATER_MARKS - self.later_mark_count);
        let marks: Vec<String> = new_marks.map(|(mark, _)| mark.into()).collect();
        self.later_mark_count += marks.len();
        self.samples.extend((!marks.is_empty()).then(|| Sample { marks: Some(marks), ..Sample::default() }));
        let is_due =
            is_last_commit || self.metadata.sample_list_count > 0 || now >= self.metadata.started_at + SAMPLE_DELAY;
        if is_due { std::mem::take(&mut self.samples) } else { Vec::new() }
    }
}

impl Run {
    pub(super) async fn collect_outputs(&mut self, pages: &PagePool<Arc<Session>>) {
        self.journal.metadata.trace.iter_mut().for_each(|trace| trace.take_up(self.engine.now()));
        for output in self.machine.take_outputs() {
            match output {
                Output::Event(event) => self.add_event(event),
                Output::Evidence(evidence) => Box::pin(self.add_evidence(evidence, pages)).await,
                Output::Remember { key, memory } => _ = self.journal.remembered.insert(key, memory),
                Output::Consumed(signal) => self.journal.consumed_signals.push(signal),
                Output::Response(response) => self.journal.response = Some(response),
                Output::Question { question, to, screenshot } => self.add_question(question, to, screenshot),
            }
        }
        if let Some(cause) = self.files.take_new_obstacle() {
            self.add_run_event(warning!(
                "files_not_shared",
                "the run can go on only on this node: {cause}",
                cause = cause
            ));
        }
        if let Some((trace, exporter)) = self.journal.metadata.trace.as_mut().zip(self.engine.exporter.as_ref()) {
            trace.close_left_steps(exporter, || self.machine.list_frames(), self.engine.now());
        }
    }

    /// Opens the span of an attempt while traces are exported, and returns its `traceparent`.
    pub(super) fn start_attempt(&mut self, fiber: FiberId, step: StepId) -> Option<String> {
        let trace = self.journal.metadata.trace.as_mut().filter(|_| self.engine.exporter.is_some())?;
        let (frames, item) = (self.machine.get_top_frames(fiber), self.machine.get_item_indexes(fiber).pop());
        trace.start_attempt(frames, &self.version.program.steps[step].name, item, self.engine.now())
    }

    fn add_question(&mut self, question: Question, to: Vec<String>, screenshot: Option<Vec<u8>>) {
        let started_by = self.journal.metadata.started_by.clone();
        let question = self.machine.masker().mask(OpenQuestion { run: self.id.to_string(), started_by, question });
        to.into_iter().for_each(|address| self.add_alert(Some(create_question_mail(&question, address))));
        let (number, screenshot) = (question.number, screenshot.map(|png| self.engine.access.key.seal(&png)));
        self.journal.metadata.open_questions.insert(number);
        self.journal.questions.push(StoredQuestion { number, body: question.derive(json_text), screenshot });
    }

    pub(super) fn add_run_event(&mut self, kind: EventKind) {
        self.add_event(Event::new(self.engine.now(), kind));
    }

    pub(super) fn sample_request(&mut self, fiber: FiberId, work: &WorkTask) {
        if !self.journal.sampled_steps.insert(work.step) {
            return;
        }
        let (machine, step) = (&self.machine, Some(self.version.program.steps[work.step].name.clone()));
        let request =
            (json_text(&work.config).len() <= MAX_SAMPLE_BYTES).then(|| machine.masker().mask(work.config.clone()));
        let item = machine.get_item_indexes(fiber).pop();
        self.journal.samples.push(Sample { step, item, request, output: None, marks: Some(Vec::new()) });
    }

    fn add_event(&mut self, mut event: Event) {
        if let EventKind::Passed { output, .. } = &mut event.kind
            && let Some(output) = output.take()
        {
            self.journal.samples.push(Sample::from_output(
                event.step.clone(),
                event.item,
                output,
                self.machine.masker(),
            ));
        }
        let event = self.machine.masker().mask(HistoryEvent(event));
        self.engine.access.observer.report_event(RunName { id: &self.id, flow: self.version.program.name() }, &event);
        if let Some((trace, exporter)) = self.journal.metadata.trace.as_mut().zip(self.engine.exporter.as_ref()) {
            let mut retry_blocks = self.version.retry_blocks.iter();
            trace.add_event(exporter, &event, retry_blocks.any(|name| Some(name) == event.step.as_ref()));
        }
        if event.kind.is_notable() {
            let mut line = format!("{}: {}", event.get_location(), event.kind);
            line.truncate(line.floor_char_boundary(MAX_LOG_LINE_BYTES));
            let log = &mut self.journal.metadata.log;
            log.drain(..log.len().saturating_sub(MAX_LOG_LINES - 1));
            log.push_back(line);
        }
        self.journal.events.push(event);
    }

    async fn add_evidence(&mut self, evidence: Evidence, pages: &PagePool<Arc<Session>>) {
        let page = pages.get(evidence.worker).map(|session| &session.browser).filter(|browser| browser.has_page());
        let options = page.and_then(|_| self.read_browser_options().ok()).unwrap_or_default();
        let no_screenshot = evidence.no_screenshot.filter(|_| options.pictures.is_none());
        let mut report = OptionFuture::from(page.map(|page| page.report_page())).await.flatten();
        report.iter_mut().for_each(|report| report.mask_content(&options));
        let (masker, mask_page_text) = (self.machine.masker(), options.mask_page_text);
        let is_sensitive =
            |text: &str| masker.has_marked_value(text) || mask_page_text.is_some_and(|mask| mask(text) != text);
        let screenshot = match (page.filter(|_| no_screenshot.is_none()), &options.pictures) {
            (Some(page), Some(pictures)) => {
                page.take_covered_picture(pictures.cover.as_deref().unwrap_or_default(), &is_sensitive).await
            }
            (Some(page), None) => page.picture().await,
            (None, _) => None,
        };
        let (program, metadata) = (&self.version.program, &mut self.journal.metadata);
        let sequel = Sequel::new(program, &evidence);
        let record = self.machine.masker().mask(EvidenceRecord {
            flow: program.name().to_string(),
            at: evidence.at,
            at_limit: evidence.at_limit,
            error: evidence.error,
            item_label: evidence.item.as_ref().map(|item| item.get_label()),
            item: evidence.item.map(|item| (item.index, item.value.into_value())),
            log: metadata.log.iter().cloned().collect(),
            page: report,
            screenshot: match no_screenshot {
                Some(reason) => ScreenshotNote::Forbidden(reason),
                None if screenshot.is_some() => ScreenshotNote::Taken,
                None if page.is_some() => ScreenshotNote::PageDidNotAnswer,
                None => ScreenshotNote::NoPage,
            },
        });
        metadata.evidence_count += 1;
        let (number, step, attempt) = (metadata.evidence_count, record.error.step.clone(), record.error.attempt);
        let alert = metadata.alerts.create_error_alert(&program.settings, &self.id, &record, number, &sequel);
        self.add_alert(alert);
        self.journal.evidence.push(StoredEvidence {
            number,
            step,
            attempt,
            report: record.derive(json_text),
            screenshot,
            item: record.item.as_ref().map(|(index, _)| *index),
        });
    }

    pub(super) fn add_alert(&mut self, alert: Option<Alert>) {
        let Some(alert) = alert else { return };
        let receivers = self.version.program.settings.alerts.as_ref().filter(|_| alert.question.is_none());
        for alert in receivers.map_or_else(|| vec![alert.clone()], |receivers| alert.clone().fan_out(receivers)) {
            let number = &mut self.journal.metadata.alerts.message_count;
            *number += 1;
            self.journal.alerts.push((*number, self.machine.masker().mask(alert).derive(json_text)));
        }
    }
}
