//! Which errors and endings raise an alert, and in what words.

use super::explanation::{describe_cause, describe_saga};
use crate::outbox::Alert;
use crate::{EvidenceRecord, FailureGroup, RunResult};
use retoma_flow::{Handler, Occasion, Program, Settings};
use retoma_machine::{Evidence, ItemStatus, Next, Question};
use retoma_model::{ErrorKind, get_server_reason};
use serde::{Deserialize, Serialize};
use std::fmt::Write;

/// After this many, only a step's first error at its limit is still mailed.
const MAX_ERROR_ALERTS: u64 = 10;
const MAX_REASON_BYTES: usize = 300;
const MAX_SUBJECT_BYTES: usize = 120;
const MAX_ATTACHED_ITEMS: u64 = 10_000;

#[derive(Default, Serialize, Deserialize)]
pub struct AlertCounts {
    #[serde(rename = "letters")]
    pub message_count: u64,
    #[serde(rename = "errors")]
    error_count: u64,
    #[serde(rename = "held_back")]
    suppressed_count: u64,
    steps_at_limit: Vec<String>,
}

/// What has happened to a step, and what follows from it.
pub struct Sequel {
    verb: &'static str,
    consequence: String,
}

impl Sequel {
    pub fn new(program: &Program, Evidence { next, handler, at_limit, error, .. }: &Evidence) -> Self {
        let get_name = |step: &usize| &program.steps[*step].name;
        let consequence = match (next, handler) {
            (Next::Repeat { .. }, _) => "will be tried again".into(),
            (Next::ExceptionLimit, _) => "the exception limiter ends the run".into(),
            (Next::Jump { to }, _) => match to.as_str() {
                "next" => "the run goes on".into(),
                "next_item" => "its item is set aside".into(),
                "break" => "its loop ends".into(),
                "finish" | "terminate" => "the run ends".into(),
                step => format!("the run goes to {step}"),
            },
            (Next::Fail, Handler::Run) => "the run ends".into(),
            (Next::Fail, Handler::Item(_)) => "its item is set aside".into(),
            (Next::Fail, Handler::Attempt(block)) => format!("one attempt of {} ends", get_name(block)),
            (Next::Fail, Handler::Verify(step)) => format!("{} is not verified", get_name(step)),
            (Next::Fail, Handler::Saga(saga)) if error.in_doubt => {
                format!("the saga {} waits for its outcome", get_name(saga))
            }
            (Next::Fail, Handler::Saga(saga)) => format!("the saga {} is compensated", get_name(saga)),
            (Next::Fail, Handler::Compensation(step)) => format!("{} is not undone until a resume", get_name(step)),
            (Next::Fail, Handler::Container(step)) => format!("{} handles the error", get_name(step)),
        };
        let has_used_attempts = *at_limit && error.attempt > 1 && !matches!(handler, Handler::Attempt(_));
        let verb = match (error.in_doubt, has_used_attempts) {
            (true, _) => "has a write in doubt",
            (_, true) => "reached its limit",
            _ => "failed",
        };
        Self { verb, consequence }
    }
}

fn is_subscribed(settings: &Settings, occasion: Occasion) -> bool {
    settings.alerts.as_ref().is_some_and(|alerts| alerts.when.contains(&occasion))
}

/// Each recipient gets a mail of their own, with a link of their own.
pub fn create_question_mail(question: &Question, address: String) -> Alert {
    let Question { flow, question: text, number, .. } = question;
    let first_line = text.lines().next().unwrap_or_default();
    Alert {
        to: vec![address],
        subject: format!("{flow}: {}", &first_line[..first_line.floor_char_boundary(MAX_SUBJECT_BYTES)]),
        text: format!("{text}\n\n"),
        question: Some(*number),
        ..Alert::default()
    }
}

impl AlertCounts {
    /// `number` is that of the evidence record.
    pub fn create_error_alert(
        &mut self,
        settings: &Settings,
        run: &str,
        record: &EvidenceRecord,
        number: u64,
        sequel: &Sequel,
    ) -> Option<Alert> {
        let (occasion, EvidenceRecord { flow, error, .. }) = (Occasion::StepError, record);
        is_subscribed(settings, occasion).then_some(())?;
        let step = &error.step;
        let is_first_at_limit = record.at_limit && !self.steps_at_limit.contains(step);
        if is_first_at_limit {
            self.steps_at_limit.push(step.clone());
        } else if self.error_count >= MAX_ERROR_ALERTS {
            self.suppressed_count += 1;
            return None;
        }
        self.error_count += 1;
        let Sequel { verb, consequence } = sequel;
        let item = record.get_item_label().map(|label| format!(" [{label}]")).unwrap_or_default();
        let reason = get_server_reason(&error.body, MAX_REASON_BYTES).filter(|_| error.kind == ErrorKind::Http);
        let reason = reason.map(|reason| format!("\nThe server says: {reason}")).unwrap_or_default();
        let text = format!(
            "Step {step}{item} of {flow} {verb} at attempt {}, and {consequence}.\n\n{}{reason}\n\nRun: {run}\n",
            error.attempt, error.error,
        );
        let subject = format!("{flow}: step {step}{item} {verb}, and {consequence}");
        Some(Alert {
            flow: flow.clone(),
            occasion: Some(occasion),
            subject,
            text,
            evidence: Some(number),
            ..Alert::default()
        })
    }

    pub fn create_end_alert(
        &mut self,
        settings: &Settings,
        result: &RunResult,
        causes: &[FailureGroup],
    ) -> Option<Alert> {
        let (run, suppressed_count) = (&result.id, std::mem::take(&mut self.suppressed_count));
        let is_owed = suppressed_count > 0 && is_subscribed(settings, Occasion::StepError);
        let occasion = result.status.to_occasion().filter(|occasion| is_subscribed(settings, *occasion) || is_owed)?;
        let subject = format!("{} ended {}", result.flow, result.status.as_str());
        let mut text = format!("{subject}.\n\n");
        if let Some((cause, _)) = describe_cause(result, &settings.limits) {
            writeln!(text, "{cause}\n").ok();
        }
        if let Some(status) = result.saga {
            writeln!(text, "{}\n", describe_saga(status)).ok();
        }
        if result.set_aside_count > 0 {
            writeln!(text, "Items set aside: {}", result.set_aside_count).ok();
            for FailureGroup { count, first, .. } in causes {
                let doubt = if first.status == ItemStatus::InDoubt { " in doubt" } else { "" };
                let such_as = if *count > 1 { ", such as" } else { ":" };
                let reason = first.reason.as_deref().unwrap_or_default();
                writeln!(text, "  {count}{doubt}{such_as} {}: {reason}", first.label).ok();
            }
            writeln!(text, "`retoma items {run}` lists them all.\n").ok();
        }
        if suppressed_count > 0 {
            writeln!(
                text,
                "{suppressed_count} more errors raised no alert. `retoma evidence {run} --out DIR` writes them all.\n"
            )
            .ok();
        }
        writeln!(text, "Run: {run}").ok();
        let is_attached = |(status, count): &(ItemStatus, u64)| {
            matches!(status, ItemStatus::Failed | ItemStatus::InDoubt) && *count <= MAX_ATTACHED_ITEMS
        };
        let sheets = result
            .items
            .iter()
            .flat_map(|counts| counts.iter())
            .filter(is_attached)
            .map(|(status, _)| status)
            .collect();
        Some(Alert { flow: result.flow.clone(), occasion: Some(occasion), subject, text, sheets, ..Alert::default() })
    }
}
