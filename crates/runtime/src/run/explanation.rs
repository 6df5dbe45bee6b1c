//! Why a run has ended badly, and what to do about it.

use super::Run;
use crate::RunResult;
use retoma_flow::{Diagnostic, Kind, Limits, Program, Source};
use retoma_machine::{Reason, SagaStatus};
use retoma_mask::{Masked, Masker};
use retoma_model::{ErrorKind, ErrorReport, duration};

impl Run {
    /// The cause at its line of the flow, with advice.
    pub fn explain_failure(&self, result: &Masked<RunResult>, has_colour: bool) -> Option<Masked<String>> {
        let (program, masker, (step, line)) =
            (&self.version.program, self.machine.masker(), self.machine.outcome()?.location?);
        let step = &program.steps[step];
        let span = match (&step.kind, line) {
            (Kind::Script(script), Some(line)) => program.sources[step.span.file].line_within(script.span, line),
            _ => step.head,
        };
        let (text, advice) = describe_cause(result, &program.settings.limits)?;
        let literals = mark_literal_credentials(program);
        // The source is masked first, since a snippet may cut a long line in the middle of a marked value.
        let mask_source = |source: &Source| Source {
            text: literals.blank_out(&masker.blank_out(&source.text)),
            path: source.path.clone(),
        };
        let sources: Vec<_> = program.sources.iter().map(mask_source).collect();
        Some(masker.mask(Diagnostic::error(span, text).help(advice.map(String::from)).render(&sources, has_colour)))
    }
}

/// The credentials typed into the flow itself. The run marks them only when their step starts.
fn mark_literal_credentials(program: &Program) -> Masker {
    let mut masker = Masker::new(|_| false);
    for step in &program.steps {
        let Kind::Work(work) = &step.kind else { continue };
        for credential in (work.kind.credentials)(&work.config.written).iter().filter(|text| !text.contains('{')) {
            masker.mark_text(credential, true);
        }
    }
    masker
}

pub fn describe_saga(status: SagaStatus) -> &'static str {
    match status {
        SagaStatus::Compensated => {
            "The saga is compensated. It cannot go forward: another attempt starts from its first step, with new idempotency keys."
        }
        SagaStatus::Open => {
            "The saga is neither finished nor compensated, so the effects of its passed steps are standing."
        }
        SagaStatus::Compensating => "The saga is not fully compensated yet.",
    }
}

/// The cause, and advice.
pub(super) fn describe_cause(result: &RunResult, limits: &Limits) -> Option<(String, Option<&'static str>)> {
    let of_step = result.error.as_ref().map(|error| format!("step `{}` failed: {}", error.step, error.error));
    let add_error = |text: &str| of_step.as_ref().map_or(text.into(), |of_step| format!("{text}, after {of_step}"));
    Some(match result.reason? {
        Reason::Error if result.saga == Some(SagaStatus::Compensated) => (of_step?, None),
        Reason::Error => (of_step?, get_advice(result.error.as_ref()?)),
        Reason::Terminate => (add_error("the flow terminated the run"), None),
        Reason::ActionLimit if limits.actions.is_none() => (
            add_error("the run or one of its iterations reached 10,000 actions"),
            Some("look for a cycle with no exit, or set `limits.actions`"),
        ),
        Reason::ActionLimit => {
            (add_error("the run reached `limits.actions`"), Some("look for a cycle with no exit, or raise the limit"))
        }
        Reason::ExceptionLimit => (add_error("the run reached `limits.exceptions`"), None),
        Reason::Timeout => {
            (format!("the run passed its `limits.timeout` of {}", duration::show(limits.timeout?)), None)
        }
    })
}

fn get_advice(error: &ErrorReport) -> Option<&'static str> {
    Some(match error.kind {
        _ if error.in_doubt => "look the write up, then resume with --skip if it happened or --repeat if it did not",
        ErrorKind::Expression | ErrorKind::Script => {
            "correct the flow and resume with --flow FILE, or change a variable with --var"
        }
        ErrorKind::NoPage => "a page does not survive its process; route this error to a detour that opens it again",
        ErrorKind::Timeout => "if the work needs longer, raise the step's `timeout` and resume with --flow FILE",
        ErrorKind::Key => "close the item with `retoma discard`, and resume",
        ErrorKind::Rejected => "a resume asks again; to go on after a rejection, route it with `on_error`",
        ErrorKind::Thrown | ErrorKind::Internal => return None,
        _ if error.permanent => "trying again unchanged will not help; fix the cause and resume, or resume with --skip",
        _ => "resume when the cause is gone, or give the step a larger `limit` or a recovery route under `on_error`",
    })
}
