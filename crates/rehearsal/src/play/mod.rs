//! Drives the machine in virtual time. The clock jumps to whatever is due next.

mod given;
mod ledger;
mod outside;
mod recovery;
mod scenario;
mod signals;
mod store;
mod trace;

pub use given::Outcomes;
pub use ledger::MemoryLedger;
pub use outside::last_write;
pub use scenario::{ANY_STEP, Length, Scenario, is_assert, label};
pub use trace::{Call, Trace, Undoing};

use retoma_flow::{Program, Step, StepId, text_of};
use retoma_machine::{CallbackBase, CancelMode, Machine, Outcome, PagePool, Poll, RunContext, Task, TaskId};
use retoma_model::Millis;
use retoma_script::Scripts;
use serde_json::{Value, json};
use signals::ScheduledSignal;
use std::collections::HashMap;
use std::sync::Arc;
use store::MemoryStore;

/// When every virtual run starts: 2030-01-01, UTC.
const START: Millis = 1_893_456_000_000;
/// How many polls go by before other tasks of the process get their turn.
const POLLS_PER_TURN: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saving {
    /// As `AtCommits` if the scenario gives a crash, and otherwise only for a resume.
    WhenNeeded,
    /// Where a real run commits: around each change to the outside, before a sleep, and at the end.
    AtCommits,
    /// After every move that leaves no work in flight, and the run then goes on from what was saved.
    CrashingEverywhere,
}

/// Why a virtual run has no ending.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stuck {
    NoOutcome(StepId),
    /// With the config of the step's table.
    NeedsRows(StepId, Value),
    InvalidAnswer(StepId, String),
    /// The step has no timeout, and no answer comes.
    Hangs(StepId),
    /// It is still going after this many steps.
    Endless(u64),
    KeepsCrashing,
    /// A fault of the engine.
    Broken(String),
}

impl Stuck {
    pub fn describe(&self, program: &Program) -> String {
        match self {
            Self::NoOutcome(step) | Self::NeedsRows(step, _) => {
                format!("step `{}` ran, and has no given outcome", label(program, *step))
            }
            Self::InvalidAnswer(step, cause) => {
                format!("step `{}` is given an invalid answer: {cause}", label(program, *step))
            }
            Self::Hangs(step) => format!("step `{}` waits for ever, since it has no timeout", label(program, *step)),
            Self::Endless(steps) => format!("the run is still going after {steps} steps"),
            Self::KeepsCrashing => "the run crashes again and again, since a step's last outcome repeats".into(),
            Self::Broken(cause) => format!("the run cannot go on, which is a bug in Retoma: {cause}"),
        }
    }
}

/// One virtual run.
pub struct Player<'a> {
    pub machine: Machine,
    pub trace: Trace,
    pub ledger: MemoryLedger,
    /// The actions after which the run counts as endless.
    pub max_action_count: u64,
    program: Arc<Program>,
    scenario: &'a Scenario,
    scripts: &'a Scripts,
    saving: Saving,
    store: MemoryStore,
    now: Millis,
    /// With the earliest last.
    in_flight: Vec<TaskResult>,
    /// True if a step has changed the outside since the last commit.
    owes_commit: bool,
    /// How many outcomes each step has used.
    used: HashMap<StepId, u64>,
    crash_count: u64,
    /// Seeds the random numbers of the next piece of JavaScript.
    script_count: u64,
    /// Whether each page is open.
    pages: PagePool<bool>,
    has_cancelled: bool,
    awaits_outside: bool,
    /// By the serial of their wait.
    signals: HashMap<u64, ScheduledSignal>,
}

/// The outcome of a task, which the machine gets when it is due.
struct TaskResult {
    id: TaskId,
    due: Millis,
    /// With none, the process crashes.
    outcome: Option<Outcome>,
    has_effect: bool,
}

impl<'a> Player<'a> {
    pub fn new(program: Arc<Program>, scenario: &'a Scenario, scripts: &'a Scripts, saving: Saving) -> Self {
        let variables =
            scenario.vars.iter().map(|(name, value)| (name.as_str().into(), value.clone().into())).collect();
        let context = create_context(&program, scenario);
        let mut player = Self {
            machine: Machine::start(program.clone(), context, scenario.input.clone().into(), variables, START),
            trace: Trace::new(scenario.remembered.clone()),
            ledger: MemoryLedger::new(scenario.delivered.iter().map(|key| text_of(key).into())),
            max_action_count: 1_000_000,
            awaits_outside: program.steps.iter().any(Step::awaits_outside),
            signals: HashMap::new(),
            program,
            scenario,
            scripts,
            saving,
            store: MemoryStore::default(),
            now: START,
            in_flight: Vec::new(),
            owes_commit: false,
            used: HashMap::new(),
            crash_count: 0,
            script_count: 0,
            pages: PagePool::default(),
            has_cancelled: false,
        };
        if let Some(request) = scenario.create_request() {
            player.machine.set_request(request.into());
        }
        player.machine.probe().failing_steps = scenario.find_failing_asserts(&player.program).collect();
        player.commit();
        player
    }

    pub fn get_elapsed(&self) -> Millis {
        self.now - START
    }

    /// Runs to the end.
    pub async fn play(&mut self) -> Result<(), Stuck> {
        for poll_count in 1.. {
            let poll = self.machine.poll(self.now);
            self.collect_outputs();
            if self.machine.action_count() > self.max_action_count {
                self.commit();
                return Err(Stuck::Endless(self.max_action_count));
            }
            let is_writing = matches!(&poll, Poll::Task(_, Task::Work(work)) if work.write.is_some());
            if !is_writing && self.crash_if_due()? {
                continue;
            }
            match poll {
                Poll::Task(id, task) => self.start_task(id, task).await?,
                Poll::Idle { until } => self.wait(until).await?,
                Poll::Busy => tokio::task::yield_now().await,
                Poll::Ended => break,
            }
            if poll_count % POLLS_PER_TURN == 0 {
                tokio::task::yield_now().await;
            }
        }
        self.in_flight.clear();
        self.commit();
        self.trace.classify_saga_calls(self.machine.probe());
        if let Some(outcome) = self.machine.outcome() {
            self.trace.end(outcome.status, &self.program);
        }
        Ok(())
    }

    fn collect_outputs(&mut self) {
        self.trace.add_uncommitted(std::mem::take(&mut self.machine.probe().starts), self.machine.take_outputs());
    }

    async fn start_task(&mut self, id: TaskId, task: Task) -> Result<(), Stuck> {
        let has_effect = task.has_effect();
        if has_effect
            || self.owes_commit && task.is_step()
            || task.reads_ledger() && self.machine.count_ledger_changes() > 0
        {
            self.commit();
        }
        let (due, outcome) = self.answer(id.fiber, task).await?;
        let result = TaskResult { id, due, outcome, has_effect };
        if due <= self.now {
            return self.complete_task(result).await;
        }
        self.in_flight.insert(self.in_flight.partition_point(|other| other.due > due), result);
        Ok(())
    }

    /// Moves the clock to the next outcome, wake-up, signal or cancel.
    async fn wait(&mut self, until: Option<Millis>) -> Result<(), Stuck> {
        if self.has_cancelled || self.machine.is_aborting() {
            self.in_flight.retain(|result| self.machine.is_awaited(result.id));
        }
        let due = self.in_flight.last().map(|result| result.due);
        let cancel = self
            .scenario
            .cancel_after
            .map(|after| START + after.0)
            .filter(|time| *time >= self.now && self.trace.end_count == 0)
            .filter(|_| !self.has_cancelled && !self.machine.is_cancelling());
        let signal = self.schedule_signals()?;
        let next = [due, until, cancel, signal.map(|(due, _)| due)]
            .into_iter()
            .flatten()
            .min()
            .filter(|next| *next < Millis::MAX);
        if next != Some(self.now) {
            self.commit();
        }
        let Some(next) = next else {
            let silent = self.trace.calls.iter().rfind(|call| call.ended == Millis::MAX - START);
            let step = silent.map(|call| call.step).or(signal.map(|(_, step)| step));
            return Err(step.map_or_else(|| Stuck::Broken("it waits for nothing".into()), Stuck::Hangs));
        };
        self.now = self.now.max(next);
        if cancel == Some(next) {
            self.has_cancelled = true;
            self.machine.cancel(CancelMode::Graceful, self.now);
        } else if signal.is_some_and(|(due, _)| due <= next) {
            self.deliver_signals();
        }
        match self.in_flight.pop_if(|result| result.due <= next) {
            Some(result) if self.machine.outcome().is_none() => self.complete_task(result).await,
            _ => Ok(()),
        }
    }

    async fn complete_task(&mut self, result: TaskResult) -> Result<(), Stuck> {
        let Some(outcome) = result.outcome else { return self.crash().await };
        let changes_state =
            !matches!(outcome, Outcome::Answers(_) | Outcome::Scripts(_) | Outcome::Gate { .. } | Outcome::Query(_));
        self.machine.complete(result.id, outcome, self.now);
        self.owes_commit |= result.has_effect;
        if changes_state {
            self.crash_if_due()?;
        }
        Ok(())
    }
}

/// A secret that the scenario leaves out gets a stand-in, so that no test needs the real one.
fn create_context(program: &Program, scenario: &Scenario) -> RunContext {
    let secret = |name: &String| scenario.secrets.get(name).cloned().unwrap_or_else(|| format!("test-{name}").into());
    let secrets: Value = program.settings.secrets.iter().map(|name| (name.clone(), secret(name))).collect();
    RunContext {
        restored_at: None,
        run: json!({"id": "test", "flow": program.name(), "dir": "run"}).into(),
        secrets: secrets.into(),
        callbacks: Some(CallbackBase { server_url: "http://retoma.test".into(), run_key: "test".into() }),
    }
}
