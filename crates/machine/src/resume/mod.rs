//! Taking a run up again as an operator says: after its process died, at the step that failed, or at chosen items.

mod corrections;
mod plan;
mod request;
mod sagas;
mod selection;

pub use request::{Corrections, Refusal, ResumeRequest, TaskPerformer};

use crate::context::Context;
use crate::control::item::{apply_claim, leave_steps};
use crate::control::item_retry::deserialize_record;
use crate::control::restore::{apply_answer, continue_halted, reopen};
use crate::event::EventKind;
use crate::ledger::{ClaimState, ItemCheckpoint, ItemRecord, ItemStatus, LedgerChange, Query, QueryResult};
use crate::machine::Machine;
use crate::state::{
    Abort, ActiveItem, Fiber, FiberId, ItemEnd, ItemId, ItemRetry, MAIN_FIBER, OpenWrite, OperatorAnswer, Phase,
    RunOutcome, Selection, Status, Variable, Verdict,
};
use crate::task::{Outcome, Task};
use crate::warning;
use retoma_flow::Kind;
use selection::Target;
use serde_json::json;

/// One resume, from the request to the machine that is ready to be polled.
struct Planner<'a, P> {
    machine: &'a mut Machine,
    performer: &'a mut P,
    request: ResumeRequest,
}

/// What a request comes to.
#[derive(Default)]
struct Plan {
    /// For each fiber in progress, the writes that the operator's verdict is about.
    answers: Vec<(FiberId, Vec<OpenWrite>)>,
    write_numbers: Vec<u64>,
    /// The items set aside that are to run again, and how many there are.
    retry: Option<(Selection, u64)>,
    /// If false, the run returns to its previous outcome after the retry.
    continues: bool,
}

impl Machine {
    /// Readies a loaded run to go on. After a refusal the machine must be dropped unsaved.
    ///
    /// The ledger must be committed. If the run's process has died and the request is not
    /// [plain](ResumeRequest::is_plain), that includes [`record_interruption`](Self::record_interruption).
    pub async fn resume(&mut self, request: ResumeRequest, performer: &mut impl TaskPerformer) -> Result<(), Refusal> {
        match &mut self.shared.state.cancellation {
            Some(cancellation) if request.is_plain() => {
                cancellation.deadline = self.shared.now + crate::CLEANUP_TIMEOUT;
                return Ok(());
            }
            Some(_) => self.finish_cancellation(),
            None => {}
        }
        if let Some(outcome) = self.outcome().filter(|_| !self.is_resumable()) {
            return Err(Refusal::NotResumable(outcome.status));
        }
        if request.undoes {
            if !self.shared.has_open_saga() || !request.items.is_empty() || request.corrections.is_some() {
                return Err(Refusal::NothingToUndo);
            }
            self.shared.state.abort.get_or_insert(Abort { status: Status::Cancelled, reason: None });
        }
        if let Some(step) = self.find_unknown_outcome().filter(|_| self.is_aborting() && request.verdict.is_none()) {
            return Err(Refusal::NeedsVerdict(format!("step `{}`", self.program.steps[step].name)));
        }
        if request.sends_rest {
            self.shared.state.cleared_restore = self.shared.run_context.restored_at;
        }
        self.shared.emit_run_event(EventKind::Resumed);
        let mut planner = Planner { machine: self, performer, request };
        planner.set_variables()?;
        let targets = planner.find_targets().await?;
        let plan = match (planner.request.discards, targets.is_empty()) {
            (true, _) => planner.discard(targets)?,
            (false, true) => planner.plan_whole_run().await?,
            (false, false) => planner.plan_targets(&targets)?,
        };
        let answer_count = plan.answers.iter().map(|(_, writes)| writes.len().max(1) as u64).sum::<u64>()
            + plan.retry.as_ref().map_or(0, |(_, item_count)| *item_count);
        if planner.request.output.is_some() && (planner.request.verdict, answer_count) != (Some(Verdict::Applied), 1) {
            return Err(Refusal::MisplacedOutput);
        }
        planner.check_saga_answers(&plan)?;
        if !planner.request.discards {
            planner.reconcile_rows(&plan).await?;
        }
        planner.apply(plan).await
    }
}

impl<P: TaskPerformer> Planner<'_, P> {
    async fn perform(&mut self, task: Task) -> Result<Outcome, Refusal> {
        self.performer.perform(task).await.map_err(Refusal::Unavailable)
    }

    async fn query(&mut self, query: Query) -> Result<QueryResult, Refusal> {
        match self.perform(Task::Query(query)).await? {
            Outcome::Query(result) => Ok(result),
            _ => Err(Refusal::Unavailable("a query got the wrong outcome".into())),
        }
    }

    fn with_fiber<T>(&mut self, id: FiberId, work: impl FnOnce(&mut Context) -> T) -> Option<T> {
        self.machine.shared.with_fiber(&self.machine.program, id, work)
    }

    fn mask_label(&self, item: &crate::state::Item) -> String {
        self.machine.masker().mask(item.get_label()).into_inner()
    }

    fn read_checkpoint(&mut self, record: &ItemRecord) -> Result<ItemCheckpoint, Refusal> {
        deserialize_record(&mut self.machine.shared, record.checkpoint.as_deref(), &record.sensitive_values)
            .ok_or_else(|| Refusal::Unavailable(format!("the checkpoint of item {} cannot be read", record.item.index)))
    }

    fn set_variables(&mut self) -> Result<(), Refusal> {
        let (program, shared) = (&self.machine.program, &mut self.machine.shared);
        let serial = shared.state.allocate_serial();
        for (name, value) in &self.request.variables {
            let is_own_loop =
                |step: usize| matches!(&program.steps[step].kind, Kind::ForEach(config) if config.variable == *name);
            if shared.state.batch_count > 0 && program.flows[0].all.clone().any(is_own_loop) {
                return Err(Refusal::LoopVariable(name.clone()));
            }
            let variable = Variable { name: name.clone(), value: value.clone(), set_at: serial, is_from_resume: true };
            shared.state.root_scope.variables.insert(variable);
        }
        // A corrected flow may name more variables as sensitive.
        let call_scopes = shared.fibers.iter().flat_map(|(_, fiber)| &fiber.resources.scopes);
        call_scopes
            .chain([&shared.state.root_scope])
            .for_each(|scope| shared.sensitive.mark_scope(program, scope, false));
        Ok(())
    }

    fn is_main_finished(&self) -> bool {
        self.machine
            .shared
            .fibers
            .get(MAIN_FIBER)
            .is_some_and(|main| matches!(main.phase, Phase::ListEnd) && main.stack.is_empty())
    }

    /// The fiber that has an item in progress, and the depth of its frame. An unfinished item of a batch has no frame.
    fn find_live_item(&self, id: ItemId) -> Option<(FiberId, Option<usize>)> {
        self.machine.shared.fibers.iter().find_map(|(fiber_id, fiber)| {
            let depth = fiber.get_item_depths().into_iter().find(|depth| fiber.stack[*depth].get_item_id() == Some(id));
            let mut unfinished = fiber.resources.get_batch(id.batch).into_iter().flat_map(|batch| &batch.unfinished);
            (depth.is_some() || unfinished.any(|item| item.active.item.index == id.index)).then_some((fiber_id, depth))
        })
    }

    /// Changes an item in progress, and makes it go on with `phase`. Returns `None` if it is not in progress.
    fn redirect_live_item<T>(
        &mut self,
        id: ItemId,
        phase: Phase,
        change: impl FnOnce(&mut ActiveItem) -> T,
    ) -> Option<T> {
        let (fiber, depth) = self.find_live_item(id)?;
        self.with_fiber(fiber, |cx| match depth {
            Some(depth) => {
                leave_steps(cx, depth);
                cx.fiber.phase = phase;
                cx.frame_mut().get_item_mut().map(change)
            }
            None => {
                let batch = cx.fiber.resources.get_batch_mut(id.batch)?;
                let index = batch.unfinished.iter().position(|item| item.active.item.index == id.index)?;
                let result = change(&mut batch.unfinished[index].active);
                batch.unfinished[index].suspended = None;
                if matches!(phase, Phase::EndItem(_)) {
                    batch.unfinished.remove(index);
                }
                Some(result)
            }
        })?
    }

    fn discard(&mut self, targets: Vec<Target>) -> Result<Plan, Refusal> {
        self.machine.outcome().ok_or(Refusal::NotEnded)?;
        for mut record in targets.into_iter().filter_map(|target| target.record) {
            if record.status.is_closed() {
                return Err(Refusal::WrongStatus { item: self.mask_label(&record.item), status: record.status });
            }
            let active = match record.checkpoint {
                Some(_) => Some(
                    self.read_checkpoint(&record)
                        .map(|checkpoint| (checkpoint.active, !checkpoint.resources.writes.is_empty()))?,
                ),
                None => self.redirect_live_item(record.get_id(), Phase::end_item(ItemEnd::Discarded), |active| {
                    (active.clone(), false)
                }),
            };
            let mut note = format!("discarded by {}", self.request.operator);
            if let Some((active, has_open_writes)) = active
                && let Some((key, owner)) = active.item.key.clone().zip(active.claim_owner)
            {
                let has_written = active.has_written() || has_open_writes || record.status == ItemStatus::InDoubt;
                let state =
                    ClaimState::from_item(ItemStatus::Discarded, has_written && !self.request.releases_keys, false);
                if state == ClaimState::Discarded {
                    note += "; a write took effect or may have, so later runs skip its key";
                    let item = self.mask_label(&record.item);
                    self.machine.shared.emit_run_event(warning!(
                        "discarded_after_write",
                        "{item} may have been written, so later runs skip it; --release would have let them send it",
                        item = item
                    ));
                }
                self.machine.shared.ledger.changes.push(LedgerChange::Claim { key, owner, state });
            }
            record.note = Some(note);
            (record.status, record.checkpoint, record.writes_in_doubt) = (ItemStatus::Discarded, None, Vec::new());
            self.machine.shared.ledger.put_item(record);
        }
        // An empty retry brings the summaries and the run's status up to date.
        Ok(Plan { retry: Some((Selection::Listed(json!([]).into()), 0)), ..Plan::default() })
    }

    async fn apply(&mut self, plan: Plan) -> Result<(), Refusal> {
        let is_main_finished = self.is_main_finished();
        let previous_outcome = self.machine.shared.state.outcome.take();
        let has_ended = previous_outcome.is_some();
        let continues = plan.continues || is_main_finished || !has_ended;
        let answer = self.request.verdict.map(|verdict| OperatorAnswer {
            verdict,
            operator: self.request.operator.clone(),
            write_numbers: plan.write_numbers,
            output: self.request.output.clone(),
        });
        if has_ended {
            let state = &mut self.machine.shared.state;
            (state.actions.spent, state.exceptions.spent, state.may_revisit_writes) = (0, 0, true);
            state.error_counts.clear();
            self.machine.apply_settings();
        }
        for ((id, writes), answer) in plan.answers.iter().zip(answer.iter().cycle()) {
            self.with_fiber(*id, |cx| apply_answer(cx, writes, answer));
        }
        if has_ended || !self.request.is_plain() {
            for id in self.machine.shared.fibers.get_ids() {
                if continues || self.machine.shared.fibers.get(id).is_some_and(|fiber| fiber.is_retry) {
                    self.reopen_fiber(id).await?;
                }
            }
        }
        let previous_outcome = previous_outcome.filter(|_| !continues);
        match plan.retry {
            Some((selection, total)) => self.start_retry(selection, total, answer, previous_outcome),
            None if has_ended => {
                self.machine.shared.state.item_retry.iter_mut().for_each(|retry| retry.previous_outcome = None)
            }
            None => {}
        }
        Ok(())
    }

    async fn reopen_fiber(&mut self, id: FiberId) -> Result<(), Refusal> {
        let claims = self.with_fiber(id, |cx| {
            continue_halted(cx);
            if !matches!(cx.fiber.phase, Phase::EndItem(_)) {
                reopen(cx);
            }
            let get_claim = |depth: usize| {
                let active = cx.fiber.stack[depth].get_item()?;
                Some((depth, active.item.key.clone()?, active.claim_owner?))
            };
            cx.fiber.get_item_depths().into_iter().filter_map(get_claim).collect::<Vec<_>>()
        });
        // Another run may have taken a key while this one was stopped.
        for (depth, key, owner) in claims.unwrap_or_default() {
            let Outcome::Claim(result) = self.perform(Task::Claim { key, owner }).await? else { continue };
            let is_refused =
                self.with_fiber(id, |cx| apply_claim(cx, depth, result).map(|phase| cx.fiber.phase = phase));
            if is_refused.flatten().is_some() {
                break;
            }
        }
        Ok(())
    }

    /// An earlier retry's items in progress go on, and the new selection replaces the rest of its own.
    fn start_retry(
        &mut self,
        selection: Selection,
        total: u64,
        answer: Option<OperatorAnswer>,
        previous_outcome: Option<RunOutcome>,
    ) {
        let shared = &mut self.machine.shared;
        let earlier = shared.state.item_retry.take();
        let fiber = earlier.as_ref().map_or_else(|| shared.state.allocate_serial(), |retry| retry.fiber);
        if earlier.is_none() {
            shared
                .fibers
                .insert(fiber, Box::new(Fiber { phase: Phase::RetryItems, is_retry: true, ..Fiber::default() }));
        }
        shared.state.item_retry = Some(ItemRetry {
            source: None,
            fiber,
            selection,
            cursor: None,
            last_batch: shared.state.batch_count,
            answer,
            changed_variables: self.request.variables.iter().map(|(name, _)| name.clone()).collect(),
            step: earlier.map_or("resume".into(), |retry| retry.step),
            total,
            done_count: 0,
            failed_count: 0,
            is_terminated: false,
            previous_outcome,
        });
    }
}
