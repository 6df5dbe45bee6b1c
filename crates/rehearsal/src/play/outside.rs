//! Answers the machine's tasks: JavaScript by running it, and all else from the scenario.

use super::given::{Given, Is, Outcomes, timed_out};
use super::{ANY_STEP, Call, Player, START, Stuck, Undoing, label};
use retoma_flow::{Kind, Lane, PageAction, Program, StepId};
use retoma_machine::{FiberId, Job, Outcome, PauseAction, ScriptResult, Task, WorkTask};
use retoma_model::{Effect, ErrorKind, Failure, Millis, Rows, Scope, Simulation};
use retoma_steps::find_kind;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;

/// JavaScript takes no virtual time, so a busy computer must not make it miss a deadline that is virtually near.
const LEAST_REAL_TIME: Millis = 5000;
/// A script that no timeout covers still must not hang a test.
const MOST_REAL_TIME: Millis = 60_000;
const ROWS_AT_ONCE: usize = 100;

/// When a task ends, and with what. With no outcome, the process crashes then.
type Answered = (Millis, Option<Outcome>);

impl<'a> Player<'a> {
    pub(super) async fn answer(&mut self, fiber: FiberId, task: Task) -> Result<Answered, Stuck> {
        let at_once = match task {
            Task::Rows { step, config, .. } if self.needs_rows(step) => {
                return Err(Stuck::NeedsRows(step, config.into_value()));
            }
            Task::Work(work) if reads_file(&work) && self.needs_rows(work.step) => {
                return Err(Stuck::NeedsRows(work.step, work.config));
            }
            Task::Work(work) => return self.work(fiber, work),
            Task::Rows { step, cursor, deadline, .. } => return self.rows(step, cursor, deadline),
            // How far a lookahead gets depends on real time, and each run of a step may be given its own outcome.
            Task::Scripts { jobs, scope, deadline, .. } => return Ok(self.scripts(jobs, scope, deadline).await),
            Task::Evaluate { expressions, as_conditions, scope, deadline } => {
                let (scope, deadline) = (self.add_simulation(scope), to_real_deadline(Some(deadline), self.now));
                Outcome::Answers(
                    self.scripts.evaluate(self.program.name(), &expressions, as_conditions, &scope, deadline).await,
                )
            }
            Task::PageAction { action, .. } => {
                Outcome::PageAction { logs: Vec::new(), result: self.act_on_page(fiber, action) }
            }
            Task::Screenshot { .. } => {
                Outcome::Screenshot(self.get_page_state(fiber).then(Vec::new).ok_or_else(Failure::no_page))
            }
            Task::ClosePage => {
                *self.get_page_state(fiber) = false;
                Outcome::Done(Ok(()))
            }
            Task::Pause { .. } => Outcome::PauseEnded(PauseAction::Continue),
            Task::Recall { key } => Outcome::Recalled(self.trace.recall(&key)),
            Task::LeaveGate(_) => Outcome::GateLeft(None),
            Task::EnterGate { gate, .. } => {
                let closed_for = self.scenario.closed_gates.get(&self.program.settings.gates[gate].name);
                let until = closed_for.map(|length| START + length.0);
                Outcome::Gate { closed_until: until.filter(|until| *until > self.now) }
            }
            Task::Query(query) => Outcome::Query(self.ledger.answer(&query)),
            Task::Claim { key, owner } => Outcome::Claim(self.ledger.claim_key(key, owner)),
            Task::Acknowledge { .. } => Outcome::Acknowledged(Ok(())),
            Task::CheckTable { .. } | Task::WriteReport { .. } => Outcome::Done(Ok(())),
        };
        Ok((self.now, Some(at_once)))
    }

    /// Whether the fiber's page is open.
    fn get_page_state(&mut self, fiber: FiberId) -> &mut bool {
        self.pages.assign(&self.machine, fiber, || false)
    }

    fn add_simulation(&mut self, scope: Scope) -> Scope {
        self.script_count += 1;
        Scope { simulation: Some(Simulation { now: self.now, seed: self.script_count }), ..scope }
    }

    fn outcomes(&self, step: StepId) -> Option<&'a Outcomes> {
        let given = &self.scenario.given;
        let is_script = matches!(self.program.steps[step].kind, Kind::Script(_));
        given.get(&label(&self.program, step)).or(given.get(ANY_STEP).filter(|_| !is_script))
    }

    fn needs_rows(&self, step: StepId) -> bool {
        self.scenario.asks_for_rows && !self.scenario.given.contains_key(&label(&self.program, step))
    }

    fn next_run(&mut self, step: StepId) -> u64 {
        *self.used.entry(step).and_modify(|used| *used += 1).or_insert(0)
    }

    pub(super) fn next_given(&mut self, step: StepId) -> Option<&'a Given> {
        Some(self.outcomes(step)?.nth(self.next_run(step)))
    }

    /// When an outcome comes, and whether that is only because the deadline has.
    fn arrival(&self, given: &Given, deadline: Option<Millis>) -> (Millis, bool) {
        let due = if given.is == Is::Timeout { Millis::MAX } else { self.now + given.takes.0 };
        let deadline = deadline.unwrap_or(Millis::MAX);
        (due.min(deadline), due > deadline)
    }

    fn work(&mut self, fiber: FiberId, work: WorkTask) -> Result<Answered, Stuck> {
        let WorkTask { step, kind, config, effect, uses_page, write, deadline, .. } = work;
        let reply = |result: Result<Value, _>| Some(Outcome::Work { logs: Vec::new(), result: result.map(Into::into) });
        let (opens, closes) = (config.get("open").is_some(), config.get("close").is_some());
        if uses_page && !*self.get_page_state(fiber) && !opens && !closes {
            return Ok((self.now, reply(Err(Failure::no_page()))));
        }
        let given = self.next_given(step).ok_or(Stuck::NoOutcome(step))?;
        let what = match &self.program.steps[step].kind {
            Kind::Work(work) if work.kind.error_kind == ErrorKind::Http => (work.kind.describe)(&config),
            _ => format!("the `{kind}` step"),
        };
        let result = given.get_result(kind, &config, &what, write.as_ref().is_some_and(|write| write.is_repeat));
        let (due, is_late) = self.arrival(given, deadline);
        let may_be_done = result.as_ref().err().map(|failure| failure.maybe_done);
        let number = write.as_ref().map(|write| write.number);
        let is_journaled = number.is_some() && find_kind(kind).is_some_and(|kind| (kind.is_journaled)(&config));
        let is_done = is_journaled && self.trace.calls.iter().any(|call| call.write == number && call.took_effect);
        let took_effect = given.takes_effect(&result) && !is_done;
        let unanswered = is_late || given.is == Is::CrashAfter || may_be_done == Some(true);
        if uses_page && (opens || closes) {
            *self.get_page_state(fiber) = opens;
        }
        if effect == Effect::Write && self.scenario.honest_verify {
            let completes = |holder| last_write(&self.program, holder).is_none_or(|last| last == step);
            self.machine.assume_found(fiber, |holder| took_effect && completes(holder));
        }
        if given.is != Is::CrashBefore {
            let (items, began) = (self.machine.get_item_indexes(fiber), self.get_elapsed());
            self.trace.calls.push(Call {
                step,
                items,
                config,
                effect,
                write: number,
                key: write.and_then(|write| write.key),
                began,
                ended: due - START,
                took_effect,
                unanswered,
                saga_frames: self.machine.get_saga_frames(fiber),
                undoing: Undoing::NotOwed,
            });
        }
        Ok(match given.is {
            _ if is_late => (due, reply(Err(timed_out(&what)))),
            Is::CrashBefore | Is::CrashAfter => (due, None),
            _ => (due, reply(result)),
        })
    }

    /// A cursor holds the number of the table's outcome and a position in its rows, so reading on uses no further one.
    fn rows(&mut self, step: StepId, cursor: Option<Value>, deadline: Option<Millis>) -> Result<Answered, Stuck> {
        let open = cursor.and_then(|cursor| serde_json::from_value::<(u64, usize)>(cursor).ok());
        let (run, from) = open.unwrap_or_else(|| (self.next_run(step), 0));
        let given = self.outcomes(step).ok_or(Stuck::NoOutcome(step))?.nth(run);
        let (due, is_late) = if open.is_some() { (self.now, false) } else { self.arrival(given, deadline) };
        let rows = given.get_result("read", &Value::Null, "reading the rows", false).map(|_| {
            let next: Vec<_> = given.rows.iter().skip(from).take(ROWS_AT_ONCE).cloned().collect();
            let cursor = (!next.is_empty()).then(|| json!([run, from + next.len()]));
            Rows {
                rows: Value::from(next).into(),
                cursor,
                total: Some(given.rows.len() as u64),
                row_numbers: Vec::new(),
            }
        });
        Ok(match given.is {
            Is::Timeout if deadline.is_none() => return Err(Stuck::Hangs(step)),
            _ if is_late => (due, Some(Outcome::Rows(Err(timed_out("reading the rows"))))),
            Is::CrashBefore | Is::CrashAfter => (due, None),
            _ => (due, Some(Outcome::Rows(rows))),
        })
    }

    /// A script really runs unless it is given a failure. It takes virtual time only when it runs out of it.
    async fn scripts(&mut self, mut jobs: Vec<Job>, scope: Scope, deadline: Option<Millis>) -> Answered {
        let end = |job: &Job| (self.now + job.timeout.unwrap_or(MOST_REAL_TIME)).min(deadline.unwrap_or(Millis::MAX));
        let ends: Vec<_> = jobs.iter().map(end).collect();
        if let Some(given) = self.next_given(jobs[0].step).filter(|given| !given.is_ok()) {
            let failure = given.get_result("script", &Value::Null, "the script", false).err();
            let outcome = failure
                .map(|failure| Outcome::Scripts(vec![vec![ScriptResult { logs: Vec::new(), result: Err(failure) }]]));
            return (self.arrival(given, Some(ends[0])).0, outcome);
        }
        let before_next_given = jobs.iter().skip(1).take_while(|job| self.outcomes(job.step).is_none()).count();
        jobs.truncate(1 + before_next_given);
        let (scope, limit) = (self.add_simulation(scope), Some(to_real_deadline(deadline, self.now)));
        let outcome =
            retoma_host::run_scripts(self.scripts, self.program.name(), jobs, &scope, Default::default(), limit).await;
        let is_late = |ran: &ScriptResult| ran.result.as_ref().is_err_and(|failure| failure.kind == ErrorKind::Timeout);
        let late = if let Outcome::Scripts(results) = &outcome { results[0].iter().position(is_late) } else { None };
        (late.map_or(self.now, |job| ends[job]), Some(outcome))
    }

    fn act_on_page(&mut self, fiber: FiberId, action: PageAction) -> Result<(), Failure> {
        if !*self.get_page_state(fiber) {
            return Err(Failure::no_page());
        }
        let given = self.scenario.page_actions.as_ref().map(|all| all.nth(self.trace.page_actions.len() as u64));
        self.trace.page_actions.push(action);
        given.map_or(Ok(()), |given| given.get_result("browser", &Value::Null, "the page action", false).map(drop))
    }
}

fn reads_file(work: &WorkTask) -> bool {
    find_kind(work.kind).is_some_and(|kind| (kind.get_file)(&work.config).is_some())
}

pub fn to_real_deadline(deadline: Option<Millis>, now: Millis) -> Instant {
    let time_left = deadline.unwrap_or(Millis::MAX).saturating_sub(now);
    Instant::now() + Duration::from_millis(time_left.clamp(LEAST_REAL_TIME, MOST_REAL_TIME))
}

/// The write that completes a writing block, such as the click on Submit.
pub fn last_write(program: &Program, block: StepId) -> Option<StepId> {
    let body = program.steps[block].lane(Lane::Body)?;
    let is_work_write = |inner: &StepId| program.steps[*inner].is_work() && program.steps[*inner].is_write();
    (*body.first()?..program.steps[*body.last()?].inside.end).rfind(is_work_write)
}
