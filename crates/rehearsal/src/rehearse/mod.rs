//! Fails each work step of a good run in turn, and sees what the flow makes of it.

mod findings;
mod good_path;
mod table;

pub use good_path::GoodPath;

use crate::play::{ANY_STEP, Length, Outcomes, Player, Saving, Scenario, Stuck, Trace, is_assert, label};
use good_path::play_good_run;
use retoma_flow::{Kind, Lane, Limits, Place, Program, Step, StepId};
use retoma_machine::{Reason, Status};
use retoma_model::{Effect, ErrorKind, Millis};
use retoma_script::Scripts;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;

/// A run with one fault that takes this many steps more than a hundred good runs is taken to be endless.
const BASE_ACTION_LIMIT: u64 = 200_000;
const LONG_PATH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Once,
    Always,
    Timeout,
    LostReply,
    ErrorAfter,
    CrashBefore,
    CrashAfter,
    Rejected,
}

impl Fault {
    /// A script has no reply to lose, and a crash simply runs it again. Only a server can answer 500.
    fn get_all_for(step: &Step) -> Vec<Self> {
        let mut faults = match step.kind {
            Kind::Signal(_) => vec![Self::Timeout],
            Kind::Ask(_) => vec![Self::Timeout, Self::Rejected],
            _ if is_assert(step) => vec![Self::Always],
            _ => vec![Self::Once, Self::Always, Self::Timeout],
        };
        if let Kind::Work(work) = &step.kind {
            faults.push(Self::LostReply);
            faults.extend((work.kind.error_kind == ErrorKind::Http).then_some(Self::ErrorAfter));
            faults.extend([Self::CrashBefore, Self::CrashAfter]);
        }
        faults
    }

    /// A step's outcomes with this fault in them.
    fn outcomes(self, good: &[Value]) -> Vec<Value> {
        let first = match self {
            Self::Always => return vec!["error".into()],
            Self::Once => "error",
            Self::Timeout => "timeout",
            Self::LostReply => "lost",
            Self::ErrorAfter => "error_after",
            Self::CrashBefore => "crash_before",
            Self::CrashAfter => "crash_after",
            Self::Rejected => "rejected",
        };
        [&[first.into()], good].concat()
    }
}

#[derive(Debug, Serialize)]
pub struct Rehearsal {
    pub flow: String,
    pub rows: Vec<Row>,
    pub worst_cases: Vec<WorstCase>,
    /// Work steps that the good path does not run, and that were therefore not failed.
    pub not_reached: Vec<String>,
    /// Steps that failed on the good path, which went on without them.
    pub failed_anyway: Vec<String>,
    /// Why a table had no rows to play.
    pub unread_tables: Vec<String>,
    /// False if a step failed on the good path, or was not reached although it is on no recovery route.
    pub is_complete: bool,
    /// Work steps that ran with no known output, and passed with an empty one.
    pub guessed: BTreeSet<String>,
    #[serde(skip)]
    program: Arc<Program>,
    #[serde(skip)]
    good: Scenario,
}

/// One fault, and what came of it.
#[derive(Debug, Serialize)]
pub struct Row {
    pub step: String,
    pub fault: Fault,
    /// `None` when the run never ends.
    pub status: Option<Status>,
    pub reason: Option<Reason>,
    /// Whether it ends on a write in doubt, which a person must look up.
    pub in_doubt: bool,
    /// How much work reached the outside.
    pub calls: usize,
    pub millis: Millis,
    pub told: Vec<String>,
    /// The steps whose write took effect twice.
    pub doubled: Vec<String>,
    /// The steps of an unfinished saga whose effect was not undone.
    pub standing: Vec<String>,
    /// Whether a saga waits for an operator before it compensates, so that its effects rightly stand.
    pub held: bool,
    /// Whether nothing but a limiter ends it.
    pub cycle: bool,
    /// Whether it succeeds with some of its work undone, and tells nobody.
    pub unnoticed: bool,
    #[serde(skip)]
    outcomes: Outcomes,
    /// What a test of this row expects.
    #[serde(skip)]
    expect: Value,
}

/// The most that one step costs for one item when it alone keeps failing, through all the policies around it.
#[derive(Debug, Serialize)]
pub struct WorstCase {
    pub step: String,
    pub calls: usize,
    /// From the start of its first call to the end of its last.
    pub millis: Millis,
    /// No policy or timeout bounds it, so the figures say nothing.
    pub unbounded: bool,
}

impl Row {
    pub fn is_sound(&self) -> bool {
        self.doubled.is_empty() && !self.cycle && !self.abandons_effect()
    }

    pub fn abandons_effect(&self) -> bool {
        !self.standing.is_empty() && !self.held
    }
}

impl Rehearsal {
    /// Whether no fault doubles a write, abandons the effect of a saga, or starts a cycle that only a limiter stops.
    pub fn is_sound(&self) -> bool {
        self.rows.iter().all(Row::is_sound)
    }

    fn scenario_with(&self, step: &str, outcomes: Outcomes) -> Scenario {
        let mut scenario = self.good.clone();
        scenario.given.insert(step.into(), outcomes);
        scenario
    }
}

pub async fn rehearse(program: Arc<Program>, good: GoodPath, scripts: &Scripts) -> Result<Rehearsal, String> {
    let mut scenario = Scenario { honest_verify: true, cancel_after: None, ..good.into_scenario(&program)? };
    let guesses = !scenario.given.contains_key(ANY_STEP);
    scenario.given.entry(ANY_STEP.into()).or_insert(Outcomes::try_from(json!("ok"))?);
    let (good, unread_tables) = play_good_run(&program, &mut scenario, scripts).await?;
    let started: BTreeSet<_> = good.starts.iter().copied().collect();
    let (reached, mut not_reached): (Vec<_>, Vec<_>) =
        (0..program.steps.len()).filter(|step| has_faults(&program, *step)).partition(|step| started.contains(step));
    not_reached.retain(|step| program.steps[*step].is_work());
    let failed_anyway = findings::find_unrecovered(&program, &good);
    let rehearsal = Rehearsal {
        flow: program.name().to_string(),
        rows: Vec::new(),
        worst_cases: Vec::new(),
        is_complete: failed_anyway.is_empty() && not_reached.iter().all(|step| is_recovery(&program, *step)),
        failed_anyway: failed_anyway.into_iter().map(|step| label(&program, step)).collect(),
        unread_tables,
        not_reached: not_reached.into_iter().map(|step| label(&program, step)).collect(),
        guessed: BTreeSet::new(),
        program,
        good: scenario,
    };
    let mut director = Director { rehearsal, good, scripts };
    for step in reached {
        director.fail_in_every_way(step).await?;
    }
    director.rehearsal.guessed.retain(|_| guesses);
    Ok(director.rehearsal)
}

fn has_faults(program: &Program, id: StepId) -> bool {
    let is_saga =
        |place: &Place| matches!(place, Place::In(outer, _) if matches!(program.steps[*outer].kind, Kind::Saga));
    let step = &program.steps[id];
    step.is_work() || step.awaits_outside() || is_assert(step) && program.places_around(id).iter().any(is_saga)
}

/// Whether only an error or a jump leads to the step.
fn is_recovery(program: &Program, step: StepId) -> bool {
    let is_called_from_recovery = || {
        let calls =
            |caller: &Step| matches!(caller.kind, Kind::Call { flow, .. } if program.flows[flow].all.contains(&step));
        let mut callers = (0..program.steps.len()).filter(|id| calls(&program.steps[*id])).peekable();
        callers.peek().is_some() && callers.all(|caller| is_recovery(program, caller))
    };
    let is_recovery_list = |place: &Place| {
        matches!(place, Place::Detour(_) | Place::In(_, Lane::Verify | Lane::Handler | Lane::Compensate))
    };
    program.places_around(step).iter().any(is_recovery_list) || is_called_from_recovery()
}

struct Director<'a> {
    rehearsal: Rehearsal,
    good: Trace,
    scripts: &'a Scripts,
}

/// A run with a fault in it.
struct Run {
    trace: Trace,
    status: Option<Status>,
    reason: Option<Reason>,
    in_doubt: bool,
    millis: Millis,
    is_endless: bool,
}

impl Run {
    fn is_cut_short(&self) -> bool {
        self.is_endless || self.status == Some(Status::Terminated)
    }
}

impl Director<'_> {
    async fn fail_in_every_way(&mut self, step: StepId) -> Result<(), String> {
        let program = self.rehearsal.program.clone();
        let (name, is_script) = (label(&program, step), matches!(program.steps[step].kind, Kind::Script(_)));
        let given = &self.rehearsal.good.given;
        let known = given.get(&name).or(given.get(ANY_STEP).filter(|_| !is_script));
        let good = known.map_or_else(|| vec!["ok".into()], |outcomes| outcomes.written().to_vec());
        let mut worst = WorstCase::new(&program, step);
        for fault in Fault::get_all_for(&program.steps[step]) {
            let outcomes = Outcomes::try_from(Value::from(fault.outcomes(&good)))?;
            let (run, cycle) = self.run_with(&name, outcomes.clone()).await?;
            worst.widen(step, &run.trace, cycle || run.status.is_none());
            self.add_row(step, fault, outcomes, run, cycle);
        }
        if is_script || !program.steps[step].is_work() {
            return Ok(());
        }
        // The slowest failures: no answer at all, and a refusal at the last moment, which a write may repeat.
        let timeout = program.steps[step].timeout.map(Length);
        for slow in timeout.into_iter().flat_map(|takes| [json!("timeout"), json!({"is": "error", "takes": takes})]) {
            if !worst.unbounded {
                let (run, cycle) = self.run_with(&name, Outcomes::try_from(slow)?).await?;
                worst.widen(step, &run.trace, cycle);
            }
        }
        self.rehearsal.worst_cases.push(worst);
        Ok(())
    }

    /// The run, and whether it is a cycle. A limiter may also end a run that would have ended by itself.
    async fn run_with(&self, step: &str, outcomes: Outcomes) -> Result<(Run, bool), String> {
        let (program, scenario) = (&self.rehearsal.program, self.rehearsal.scenario_with(step, outcomes));
        let run = self.play(program.clone(), &scenario).await?;
        let Limits { actions, exceptions, timeout } = program.settings.limits;
        let cycle = if run.status == Some(Status::Terminated) && actions.or(exceptions).or(timeout).is_some() {
            let mut unlimited = retoma_host::recompile(&program.list_inputs()).ok_or("the flow has no source")?.program;
            // The default budget finds a cycle soonest, but a long good path needs more.
            unlimited.settings.limits.actions = (self.good.starts.len() > LONG_PATH).then_some(0);
            (unlimited.settings.limits.exceptions, unlimited.settings.limits.timeout) = (None, None);
            self.play(Arc::new(unlimited), &scenario).await?.is_cut_short()
        } else {
            run.is_cut_short()
        };
        Ok((run, cycle))
    }

    async fn play(&self, program: Arc<Program>, scenario: &Scenario) -> Result<Run, String> {
        let mut player = Player::new(program.clone(), scenario, self.scripts, Saving::WhenNeeded);
        player.max_action_count = BASE_ACTION_LIMIT + 100 * self.good.starts.len() as u64;
        let is_endless = match player.play().await {
            Ok(()) | Err(Stuck::Hangs(_)) => false,
            Err(Stuck::Endless(_)) => true,
            Err(stuck) => return Err(stuck.describe(&program)),
        };
        let ending = player.machine.outcome();
        let errors = ending.and_then(|ending| ending.error.clone()).into_iter();
        let in_doubt = errors
            .chain(player.ledger.get_set_aside().filter_map(|record| record.error.clone()))
            .any(|error| error.is_in_doubt());
        let (status, reason) = (ending.map(|ending| ending.status), ending.and_then(|ending| ending.reason));
        Ok(Run { status, reason, in_doubt, millis: player.get_elapsed(), is_endless, trace: player.trace })
    }

    fn add_row(&mut self, step: StepId, fault: Fault, outcomes: Outcomes, run: Run, cycle: bool) {
        let Rehearsal { program, good: scenario, guessed, rows, .. } = &mut self.rehearsal;
        let Run { trace, status, reason, in_doubt, millis, .. } = run;
        let ran: BTreeSet<_> = trace.calls.iter().map(|call| call.step).collect();
        let has_output = |step: &&StepId| !matches!(&program.steps[**step].kind, retoma_flow::Kind::Work(work) if !work.kind.has_reply);
        guessed.extend(
            ran.iter()
                .filter(has_output)
                .map(|step| label(program, *step))
                .filter(|name| !scenario.given.contains_key(name)),
        );
        let told = findings::told(program, &self.good, &trace);
        let is_quiet = status == Some(Status::Succeeded) && told.is_empty();
        let writers = ran.iter().filter(|step| trace.calls_of(**step).any(|call| call.effect == Effect::Write));
        let writes =
            writers.map(|step| (label(program, *step), trace.calls_of(*step).filter(|call| call.took_effect).count()));
        let runs = trace.starts.iter().filter(|started| **started == step).count();
        let expect = json!({
            "status": status.unwrap_or(Status::Failed), "reason": reason, "runs": {label(program, step): runs},
            "writes": writes.collect::<Value>(), "elapsed": Length(millis),
        });
        rows.push(Row {
            step: label(program, step),
            fault,
            status,
            reason,
            in_doubt,
            calls: trace.calls.len(),
            millis,
            doubled: findings::doubled(program, &self.good, &trace)
                .into_iter()
                .map(|step| label(program, step))
                .collect(),
            standing: findings::find_standing(program, &trace).into_iter().map(|step| label(program, step)).collect(),
            held: findings::is_held(&trace),
            cycle,
            unnoticed: is_quiet && findings::left_undone(program, &self.good, &trace),
            told,
            outcomes,
            expect,
        });
    }
}
