//! Commits, crashes and resumes of a virtual run.

use super::ledger::MemoryLedger;
use super::{Player, Saving, Stuck, create_context};
use retoma_flow::StepId;
use retoma_machine::{Machine, Outcome, Refusal, ResumeRequest, Task, TaskPerformer};
use retoma_model::Millis;
use retoma_script::Scripts;
use serde_json::Value;

const MAX_CRASH_COUNT: u64 = 1000;

impl Player<'_> {
    pub(super) fn commit(&mut self) {
        self.commit_with_state(self.saving != Saving::WhenNeeded || self.scenario.has_crash());
    }

    fn commit_with_state(&mut self, saves_state: bool) {
        self.collect_outputs();
        self.owes_commit = false;
        self.ledger.apply(self.machine.take_ledger_changes());
        self.trace.commit(&self.program);
        if saves_state {
            self.trace.saves.push(self.store.save(&mut self.machine));
        }
    }

    /// Takes the ended run up in a new process, `after` this long. A refusal leaves the run as it was.
    pub async fn resume(&mut self, request: ResumeRequest, after: Millis) -> Result<Result<(), Refusal>, Stuck> {
        self.now += after;
        self.commit_with_state(true);
        let result = self.restart(request).await?;
        match result {
            Ok(()) => self.commit(),
            Err(_) => self.load()?,
        }
        Ok(result)
    }

    /// The process dies with its page, its work in flight and all that it has not committed.
    pub(super) async fn crash(&mut self) -> Result<(), Stuck> {
        self.crash_count += 1;
        if self.crash_count > MAX_CRASH_COUNT {
            return Err(Stuck::KeepsCrashing);
        }
        let elapsed = self.get_elapsed();
        for call in self.trace.calls.iter_mut().filter(|call| call.ended > elapsed) {
            (call.ended, call.unanswered) = (elapsed, true);
        }
        self.in_flight.clear();
        // A request to cancel outlives the process.
        self.has_cancelled = false;
        self.collect_outputs();
        self.trace.roll_back();
        self.restart(ResumeRequest::default())
            .await?
            .map_err(|refusal| Stuck::Broken(retoma_host::explain_refusal(&refusal)))
    }

    /// A crash that must change nothing. There is one for each new state, so that the run still makes progress.
    pub(super) fn crash_if_due(&mut self) -> Result<bool, Stuck> {
        if self.saving != Saving::CrashingEverywhere || !self.in_flight.is_empty() {
            return Ok(false);
        }
        self.commit();
        if self.store.is_new_state() { self.load().map(|()| true) } else { Ok(false) }
    }

    async fn restart(&mut self, request: ResumeRequest) -> Result<Result<(), Refusal>, Stuck> {
        self.pages = Default::default();
        self.load()?;
        let mut performer = PlanningPerformer {
            ledger: &mut self.ledger,
            scripts: self.scripts,
            flow: self.program.name(),
            now: self.now,
        };
        Ok(self.machine.resume(request, &mut performer).await)
    }

    fn load(&mut self) -> Result<(), Stuck> {
        let context = create_context(&self.program, self.scenario);
        let mut loaded = Machine::load(self.program.clone(), &self.program, context, self.store.get_state(), self.now)
            .map_err(|cause| Stuck::Broken(format!("its saved state cannot be read: {cause}")))?;
        std::mem::swap(loaded.probe(), self.machine.probe());
        self.machine = loaded;
        Ok(())
    }
}

/// Performs the tasks that planning a resume needs. A given table never changes.
struct PlanningPerformer<'a> {
    ledger: &'a mut MemoryLedger,
    scripts: &'a Scripts,
    flow: &'a str,
    now: Millis,
}

impl TaskPerformer for PlanningPerformer<'_> {
    async fn perform(&mut self, task: Task) -> Result<Outcome, String> {
        Ok(match task {
            Task::Query(query) => Outcome::Query(self.ledger.answer(&query)),
            Task::Claim { key, owner } => Outcome::Claim(self.ledger.claim_key(key, owner)),
            Task::Evaluate { expressions, as_conditions, scope, deadline } => {
                let deadline = super::outside::to_real_deadline(Some(deadline), self.now);
                Outcome::Answers(self.scripts.evaluate(self.flow, &expressions, as_conditions, &scope, deadline).await)
            }
            _ => Outcome::Done(Ok(())),
        })
    }

    fn get_time(&self) -> Millis {
        self.now
    }

    fn create_table_config(&self, _: StepId, path: &str, _: Option<&Value>) -> Value {
        serde_json::json!({"path": path})
    }
}
