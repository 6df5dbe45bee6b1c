//! Performs the machine's tasks.

use super::Run;
use crate::files::{RunFiles, Touch};
use crate::gates::Permit;
use crate::{Engine, Error, Result};
use futures_util::future::BoxFuture;
use retoma_browser::Options;
use retoma_flow::{PageAction, Program, StepId};
use retoma_machine::{Outcome, Task, TaskPerformer, WorkTask};
use retoma_model::{Data, Effect, ErrorKind, Failure, Millis, duration, lock};
use retoma_steps::{Call, Section, Session};
use serde_json::Value;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// A step keeps its own deadline, and knows best what it was waiting for. This is for one that fails to.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// How long a step without a timeout keeps its permit of a gate, should its process freeze.
const MAX_PERMIT_HOLD: Millis = 600_000;

/// What the tasks of one run share.
pub struct Performer {
    engine: Arc<Engine>,
    program: Arc<Program>,
    run: Arc<str>,
    files: Arc<RunFiles>,
    /// For the tasks that act on no page.
    session: OnceLock<Session>,
    browser_options: Mutex<std::result::Result<Arc<Options>, Failure>>,
    sections: Vec<Section>,
    /// Set once no process of an earlier owner of the run is left.
    earlier_processes: tokio::sync::OnceCell<()>,
}

pub struct TaskResult {
    pub outcome: Outcome,
    /// Sensitive values that the step came across.
    pub marks: Vec<String>,
    /// Lines that the outcome has no field for.
    pub logs: Vec<String>,
    pub permit: Option<Permit>,
}

impl From<Outcome> for TaskResult {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, marks: Vec::new(), logs: Vec::new(), permit: None }
    }
}

/// What the driver adds to a task.
#[derive(Default)]
pub struct TaskContext {
    /// The session whose page the step acts on.
    pub page: Option<Arc<Session>>,
    pub listed_files: Vec<Data>,
    pub traceparent: Option<String>,
}

/// What a step acts on, and what it reports while it works.
#[derive(Default)]
struct StepOutput {
    context: TaskContext,
    logs: Mutex<Vec<String>>,
    marks: Mutex<Vec<String>>,
}

impl Performer {
    pub fn new(run: &Run) -> Self {
        let program = &run.version.program;
        let create_section = |(name, template): &(&'static str, retoma_flow::Template)| Section {
            name,
            directory: program.sources[template.span.file].get_directory().into(),
            config: run.machine.render_section(template),
        };
        Self {
            engine: run.engine.clone(),
            program: run.version.program.clone(),
            run: run.id.clone(),
            files: run.files.clone(),
            session: OnceLock::new(),
            browser_options: Mutex::new(run.read_browser_options()),
            sections: program.settings.sections.iter().map(create_section).collect(),
            earlier_processes: tokio::sync::OnceCell::new_with((!run.version.starts_processes).then_some(())),
        }
    }

    /// `permit` is the one that the fiber holds for its gate.
    pub async fn perform(
        self: Arc<Self>,
        task: Task,
        permit: Option<Permit>,
        context: TaskContext,
    ) -> Result<TaskResult> {
        let (scripts, access, flow) = (&self.engine.scripts, &self.engine.access, &**self.program.name());
        let outcome = match task {
            Task::Evaluate { expressions, as_conditions, scope, deadline } => Outcome::Answers(
                scripts.evaluate(flow, &expressions, as_conditions, &scope, access.to_instant(deadline)).await,
            ),
            Task::Scripts { jobs, scope, lookahead, deadline } => {
                retoma_host::run_scripts(
                    scripts,
                    flow,
                    jobs,
                    &scope,
                    lookahead,
                    deadline.map(|deadline| access.to_instant(deadline)),
                )
                .await
            }
            // These hold large futures, which a script should not have to carry.
            other => return Box::pin(self.perform_io(other, permit, context)).await,
        };
        Ok(TaskResult { permit, ..outcome.into() })
    }

    async fn perform_io(&self, task: Task, permit: Option<Permit>, context: TaskContext) -> Result<TaskResult> {
        let (Engine { access, ledger, .. }, flow, output) =
            (&*self.engine, &**self.program.name(), StepOutput { context, ..StepOutput::default() });
        self.earlier_processes.get_or_init(|| retoma_steps::wait_for_processes(&self.files.directory)).await;
        let take_logs = || std::mem::take(&mut *lock(&output.logs));
        let outcome = match task {
            Task::Work(work) => {
                let result = self.perform_work(work, &output).await;
                Outcome::Work { logs: take_logs(), result }
            }
            Task::Rows { step, config, cursor, deadline } => {
                let config = self.relocate(config);
                let rows = self
                    .call(step, deadline, None, &output, |call| {
                        Box::pin(async move { retoma_steps::rows(&config, cursor.as_ref(), call).await })
                    })
                    .await;
                // A source may keep a snapshot or attachments.
                self.files.touch("", Touch::Replace);
                Outcome::Rows(rows)
            }
            Task::Acknowledge { step, config, receipts, deadline } => Outcome::Acknowledged(
                self.call(step, deadline, None, &output, |call| {
                    Box::pin(async move { retoma_steps::acknowledge(&config, &receipts, call).await })
                })
                .await,
            ),
            Task::CheckTable { step, config, cursor } => Outcome::Done(
                retoma_steps::check_unchanged(&self.relocate(config), &cursor, self.get_flow_directory(step)).await,
            ),
            Task::PageAction { action, deadline } => {
                let result =
                    self.call(0, Some(deadline), None, &output, |call| Box::pin(act_on_page(action, call))).await;
                Outcome::PageAction { logs: take_logs(), result }
            }
            Task::Screenshot { selector, deadline } => Outcome::Screenshot(
                self.call(0, Some(deadline), None, &output, |call| {
                    Box::pin(async move {
                        call.session.browser.capture_element(&selector, &call.to_browser_context()).await
                    })
                })
                .await,
            ),
            Task::ClosePage => {
                output.context.page.iter().for_each(|page| page.browser.close());
                Outcome::Done(Ok(()))
            }
            Task::Recall { key } => {
                Outcome::Recalled(access.retry_while_unavailable(|| self.engine.vault.recall(flow, &key)).await?)
            }
            Task::EnterGate { gate, timeout, deadline } => {
                let max_hold = timeout.map_or(MAX_PERMIT_HOLD, |timeout| timeout + GRACE_PERIOD.as_millis() as Millis);
                let answer = self.engine.gates.acquire(&self.program.settings.gates[gate], max_hold, deadline).await?;
                let outcome = Outcome::Gate { closed_until: answer.as_ref().err().copied() };
                return Ok(TaskResult { permit: answer.ok(), ..outcome.into() });
            }
            Task::LeaveGate(report) => {
                let closure = match permit {
                    Some(permit) => permit.release(report).await?,
                    None => None,
                };
                return Ok(Outcome::GateLeft(closure).into());
            }
            Task::Query(query) => {
                Outcome::Query(access.retry_while_unavailable(|| ledger.answer(&self.run, &query)).await?)
            }
            Task::Claim { key, owner } => {
                Outcome::Claim(access.retry_while_unavailable(|| ledger.claim_key(&self.run, flow, &key, owner)).await?)
            }
            Task::WriteReport { path } => match self.engine.write_report(&self.run, &path, &self.files).await {
                Err(Error::File(text)) => Outcome::Done(Err(Failure::new(ErrorKind::File, text))),
                written => Outcome::Done(Ok(written?)),
            },
            Task::Evaluate { .. } | Task::Scripts { .. } => unreachable!("JavaScript does no I/O"),
            Task::Pause { .. } => unreachable!("the driver pauses by itself"),
        };
        Ok(TaskResult { outcome, logs: take_logs(), marks: std::mem::take(&mut *lock(&output.marks)), permit })
    }

    /// The wait for a pooled connection does not count against the step's own timeout.
    async fn perform_work(&self, mut work: WorkTask, output: &StepOutput) -> std::result::Result<Data, Failure> {
        let (access, queued_at) = (&self.engine.access, self.engine.now());
        let waiting = retoma_steps::wait_for_slot(work.kind, &work.config, &self.engine.services);
        let _slot = match work.outer_deadline {
            Some(deadline) => tokio::time::timeout_at(access.to_instant(deadline), waiting)
                .await
                .map_err(|_| Failure::new(ErrorKind::Timeout, "waiting for a pooled connection timed out"))?,
            None => waiting.await,
        };
        let deadline = work.deadline.map(|deadline| deadline + access.now().saturating_sub(queued_at));
        let (deadline, mut config) = (deadline.into_iter().chain(work.outer_deadline).min(), work.config.take());
        let (mut mentions, started_at) = (Vec::new(), std::time::Instant::now());
        self.files.relocate(&mut config);
        self.files.list_mentions(&config, &mut mentions);
        let kind = retoma_steps::find_kind(work.kind);
        let appended = kind
            .and_then(|kind| (kind.get_appended_file)(&config))
            .map(|path| self.get_flow_directory(work.step).join(path));
        let result = self
            .call(work.step, deadline, Some(&work), output, |call| {
                Box::pin(retoma_steps::perform(work.kind, config, call))
            })
            .await;
        access.observer.report_step(self.program.name(), &self.program.steps[work.step].name, started_at.elapsed());
        // A page names its downloads itself, and a program may touch any file.
        result.iter().filter(|_| work.uses_page).for_each(|output| self.files.list_mentions(output, &mut mentions));
        mentions.extend(kind.is_some_and(|kind| kind.starts_processes).then(String::new));
        let touch = match (&appended, work.effect) {
            (Some(_), _) => Touch::Append,
            (None, Effect::Read) => Touch::Replace,
            (None, _) => Touch::Change,
        };
        mentions.iter().for_each(|path| self.files.touch(path, touch));
        appended.into_iter().for_each(|path| self.files.note_append(path));
        result
    }

    fn relocate(&self, config: Data) -> Data {
        if !self.files.may_relocate() {
            return config;
        }
        let mut config = config.into_value();
        self.files.relocate(&mut config);
        config.into()
    }

    fn get_flow_directory(&self, step: StepId) -> &Path {
        self.program.sources[self.program.steps[step].span.file].get_directory()
    }

    async fn call<T>(
        &self,
        step: StepId,
        deadline: Option<Millis>,
        task: Option<&WorkTask>,
        output: &StepOutput,
        work: impl for<'a> FnOnce(&'a Call<'a>) -> BoxFuture<'a, std::result::Result<T, Failure>>,
    ) -> std::result::Result<T, Failure> {
        let write = task.and_then(|task| task.write.as_ref());
        let options = match &*lock(&self.browser_options) {
            Err(failure) if output.context.page.is_some() => return Err(failure.clone()),
            options => options.clone().unwrap_or_default(),
        };
        let call = Call {
            browser_options: &options,
            services: &self.engine.services,
            session: output
                .context
                .page
                .as_deref()
                .unwrap_or_else(|| self.session.get_or_init(|| self.engine.services.session())),
            sections: &self.sections,
            directory: self.get_flow_directory(step),
            run_dir: &self.files.directory,
            deadline: deadline.map(|deadline| self.engine.access.to_instant(deadline)),
            idempotency_key: write.and_then(|write| write.key.as_deref()),
            is_repeat: write.is_some_and(|write| write.is_repeat),
            is_read_only: task.is_none_or(|task| task.is_read_only),
            listed_files: &output.context.listed_files,
            traceparent: output.context.traceparent.as_deref(),
            log: &|text| lock(&output.logs).push(text),
            mark: &|value| lock(&output.marks).push(value),
        };
        let Some(deadline) = call.deadline else { return work(&call).await };
        tokio::time::timeout_at(deadline + GRACE_PERIOD, work(&call)).await.unwrap_or_else(|_| {
            let step = &self.program.steps[step];
            let timeout = step.timeout.map(|timeout| format!(" ({})", duration::show(timeout))).unwrap_or_default();
            Err(Failure::new(ErrorKind::Timeout, format!("step `{}` exceeded `timeout`{timeout}", step.name))
                .maybe_done())
        })
    }

    pub fn reload_browser_options(&self, run: &Run) {
        *lock(&self.browser_options) = run.read_browser_options();
    }
}

impl Run {
    pub(super) fn read_browser_options(&self) -> std::result::Result<Arc<Options>, Failure> {
        let invalid = |cause| Failure::expression(format!("the `browser` section is not valid: {cause}"));
        let section = self.version.program.settings.browser.as_ref();
        let mut options = match section
            .map(|section| self.machine.render_section(section))
            .transpose()
            .map_err(|failure| invalid(failure.text))?
        {
            Some(section) => {
                serde_json::from_value(section.into_value()).map_err(|cause| invalid(cause.to_string()))?
            }
            None => Options::default(),
        };
        options.directory = options.tls.iter().map(|_| self.version.program.sources[0].get_directory()).collect();
        let program = &self.version.program;
        let has_sensitive_data =
            !program.settings.sensitive.is_empty() || program.steps.iter().any(|step| step.sensitive);
        options.mask_page_text = has_sensitive_data.then_some(retoma_mask::mask_long_numbers);
        options.element_timeout = self.debugger.as_ref().map(|_| super::debugger::ELEMENT_TIMEOUT);
        Ok(Arc::new(options))
    }
}

/// Performs the tasks that planning a resume needs.
pub struct PlanningPerformer(pub Arc<Performer>);

impl TaskPerformer for PlanningPerformer {
    async fn perform(&mut self, task: Task) -> std::result::Result<Outcome, String> {
        self.0
            .clone()
            .perform(task, None, TaskContext::default())
            .await
            .map(|result| result.outcome)
            .map_err(|error| error.to_string())
    }

    fn get_time(&self) -> Millis {
        self.0.engine.now()
    }

    fn create_table_config(&self, step: StepId, path: &str, source: Option<&Value>) -> Value {
        retoma_steps::create_rows_config(path, source, self.0.get_flow_directory(step))
    }
}

async fn act_on_page(action: PageAction, call: &Call<'_>) -> std::result::Result<(), Failure> {
    call.session.browser.recover(&action, &call.to_browser_context()).await
}
