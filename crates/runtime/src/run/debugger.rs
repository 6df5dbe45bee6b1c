//! A run under a debugger. While it is paused, its page stays open.

use super::Run;
use super::performer::{Performer, TaskContext};
use crate::{Error, Result};
use futures_util::future::BoxFuture;
use retoma_browser::Candidate;
use retoma_flow::{Kind, Program, StepId, Template};
use retoma_machine::{FiberId, Outcome, PauseAction, Task, WorkTask};
use retoma_mask::{Masked, Redact};
use retoma_model::{Effect, Failure, Millis};
use retoma_steps::Session;
use serde_json::Value;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

pub(super) const ELEMENT_TIMEOUT: Duration = Duration::from_secs(3);
const TRIAL_TIMEOUT: Millis = 30_000;

pub trait Debugger: Send + Sync {
    fn pause<'a>(&'a self, pause: Pause<'a>) -> BoxFuture<'a, PauseAction>;
}

/// All that it gives is masked.
pub struct Pause<'a> {
    pub(super) run: &'a mut Run,
    pub(super) performer: &'a Arc<Performer>,
    pub(super) page: Arc<Session>,
    pub(super) fiber: FiberId,
    pub(super) error: Option<String>,
    pub step: StepId,
}

/// No container times out during a pause, and one item runs at a time.
pub fn prepare_for_debugging(mut program: Program) -> Program {
    program.settings.limits.timeout = None;
    for step in program.steps.iter_mut().filter(|step| !step.is_work() && !step.awaits_outside()) {
        step.timeout = None;
        match &mut step.kind {
            Kind::Retry(retry) => retry.timeout = None,
            Kind::ForEach(each) => each.concurrency = each.concurrency.map(|_| 1),
            _ => {}
        }
    }
    program
}

impl Run {
    pub fn attach_debugger(&mut self, debugger: Arc<dyn Debugger>, breakpoints: HashSet<StepId>) {
        self.machine.set_breakpoints(breakpoints);
        self.debugger = Some(debugger);
    }

    pub fn choose_item(&mut self, selector: String) {
        self.machine.choose_item(selector);
    }
}

impl Pause<'_> {
    fn mask<T: Redact>(&self, value: T) -> Masked<T> {
        self.run.machine.masker().mask(value)
    }

    pub fn get_program(&self) -> &Program {
        &self.run.version.program
    }

    /// `None` at a breakpoint.
    pub fn get_error(&self) -> Option<Masked<String>> {
        self.error.clone().map(|error| self.mask(error))
    }

    /// `{message, vars}`.
    pub fn inspect(&mut self) -> Masked<Value> {
        let inspected = self.run.machine.inspect_fiber(self.fiber);
        self.mask(inspected)
    }

    pub async fn describe_page(&self) -> Masked<String> {
        self.mask(self.page.browser.report_page().await.map_or("no page is open".into(), |report| report.to_string()))
    }

    pub async fn describe_matches(&self, selector: &str) -> Masked<String> {
        let list =
            |candidates: &[Candidate]| candidates.iter().map(|candidate| format!("\n{candidate}")).collect::<String>();
        self.mask(match self.page.browser.list_candidates(selector).await {
            Ok((matches, nearest)) if matches.is_empty() => format!("nothing visible matches{}", list(&nearest)),
            Ok((matches, _)) => format!("it matches:{}", list(&matches)),
            Err(failure) => failure.text,
        })
    }

    pub async fn pick_element(&self) -> Masked<String> {
        self.mask(
            self.page.browser.pick_element().await.map_or_else(|failure| failure.text, |picked| picked.to_string()),
        )
    }

    /// Performs a `browser` config on the page, outside the flow and its ledger. The history notes it.
    pub async fn try_action(&mut self, template: &Template) -> Masked<String> {
        let result = self.perform_action(template).await;
        self.mask(result.map_or_else(|failure| failure.text, |output| format!("ok: {}", output["value"])))
    }

    async fn perform_action(&mut self, template: &Template) -> std::result::Result<Value, Failure> {
        let rendered = self.run.machine.render_in_fiber(self.fiber, template);
        let config =
            rendered.ok_or_else(|| Failure::expression("a placeholder here must be a plain path"))??.into_value();
        let text = format!("tried in the debugger: {}", retoma_browser::describe_action(&config));
        self.run.add_run_event(retoma_machine::EventKind::Log { text });
        let work = WorkTask {
            step: self.step,
            kind: "browser",
            config,
            effect: Effect::Write,
            is_read_only: false,
            uses_page: true,
            write: None,
            deadline: Some(self.run.engine.now() + TRIAL_TIMEOUT),
            outer_deadline: None,
        };
        let performed = self
            .performer
            .clone()
            .perform(Task::Work(work), None, TaskContext { page: Some(self.page.clone()), ..TaskContext::default() })
            .await;
        let performed = performed.map_err(|error| Failure::expression(error.to_string()))?;
        performed.marks.iter().for_each(|value| self.run.machine.mark(value, true));
        if let Outcome::Work { result, .. } = performed.outcome {
            result.map(retoma_model::Data::into_value)
        } else {
            Ok(Value::Null)
        }
    }

    pub fn replace_program(&mut self, edited: Program) -> Result<()> {
        let version = self.run.engine.create_version(prepare_for_debugging(edited))?;
        self.run.machine.replace_program(version.program.clone()).map_err(Error::Refused)?;
        self.run.version = version;
        self.performer.reload_browser_options(self.run);
        Ok(())
    }
}
