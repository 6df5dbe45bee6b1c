//! Converts a run that was stored in format 1. No other module imports this one.
//!
//! Format 1 had no ledger. Its items set aside become item records, and its doubts become write records that are matched
//! by content, as they were then. Idempotency keys need no conversion, since they derive from the same values.

mod fibers;
mod stored;
mod writes;

use crate::context::{Context, RunContext};
use crate::control::restore::halt;
use crate::ledger::{BatchContext, BatchRecord, ItemCheckpoint, ItemRecord, ItemStatus, LedgerChange};
use crate::machine::Machine;
use crate::persistence::{CORE, Record, SortedRecords, StoredState};
use crate::recording::batches::{record_batch, serialize_pinned};
use crate::recording::doubts::select_outermost_doubts;
use crate::recording::items::{attach_checkpoint, record_stopped_item};
use crate::state::{
    Fiber, FiberId, Frame, Item, ItemId, ItemRetry, MAIN_FIBER, OperatorAnswer, Phase, ROOT_SCOPE, RunOutcome, Scope,
    Selection, Verdict,
};
use fibers::{Converter, convert_error};
use retoma_flow::Program;
use retoma_model::{Data, Millis};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use stored::{Aside, Doubtful, State};

impl Machine {
    /// The next save writes the whole run in the current format, and must be committed with its ledger changes.
    pub fn load_format_1(
        program: Arc<Program>,
        context: RunContext,
        stored: StoredState,
        now: Millis,
    ) -> Result<Self, String> {
        let SortedRecords { blobs, marks, others } = SortedRecords::new(stored.records)?;
        let mut machine = Self::new(program.clone(), context, blobs, marks, now);
        let blobs = &mut machine.shared.blobs;
        let state: State = blobs.read(CORE, stored.core).map_err(|cause| cause.to_string())?;
        let (mut doubts, mut asides) = (BTreeMap::new(), BTreeMap::new());
        for Record { name, json, .. } in others {
            let describe = |cause| format!("{name}: {cause}");
            match name.split_once('/') {
                Some(("doubt", key)) => {
                    _ = doubts.insert(key.to_owned(), blobs.read_detached(&json).map_err(describe)?)
                }
                Some(("aside", key)) => {
                    _ = asides.insert(key.to_owned(), blobs.read_detached(&json).map_err(describe)?)
                }
                _ => return Err(format!("it has an unknown record `{name}`")),
            }
            machine.obsolete_records.push(name);
        }
        blobs.finish_loading();
        let mut converter = Converter::new(&program, doubts);
        machine.convert_state(state, asides, &mut converter)?;
        converter.finish(&mut machine.shared);
        Ok(machine)
    }

    fn convert_state(
        &mut self,
        old: State,
        asides: BTreeMap<String, Aside>,
        converter: &mut Converter,
    ) -> Result<(), String> {
        let State {
            fibers: old_fibers,
            scopes,
            serial,
            actions,
            exceptions,
            deadline,
            errors,
            no_picture,
            redo,
            first_end,
            ending,
        } = old;
        let mut scopes: BTreeMap<_, _> =
            scopes.into_iter().map(|(serial, scope)| (serial, scope.convert(serial))).collect();
        let state = &mut self.shared.state;
        state.root_scope = scopes.remove(&ROOT_SCOPE).unwrap_or_default();
        for variable in state.root_scope.variables.iter_mut() {
            variable.is_from_resume = first_end.is_some_and(|first_end| variable.set_at > first_end);
            variable.value = tag_summary(&variable.value, &asides);
        }
        (state.serial, state.batch_count, state.actions, state.exceptions) = (serial, serial, actions, exceptions);
        (state.deadline, state.error_counts, state.no_screenshot) = (deadline, errors, no_picture);
        (state.may_revisit_writes, state.has_set_aside_items) = (true, !asides.is_empty());

        // Items set aside take their doubts first, then the youngest fibers.
        let current_key = redo.as_ref().map(|redo| redo.current.clone());
        let mut checkpoints = Vec::new();
        for (_, aside) in asides.iter().filter(|(key, _)| Some(*key) != current_key.as_ref()) {
            checkpoints.push((aside, converter.convert_aside(aside)?));
        }
        let (mut fibers, mut stop) = (BTreeMap::new(), None);
        for (id, old_fiber) in old_fibers.iter().rev() {
            let old_stop = ending.as_ref().and_then(|ending| ending.stop.as_deref()).filter(|_| *id == MAIN_FIBER);
            let (mut fiber, own_stop) = converter.convert_fiber(old_fiber, old_stop, &mut scopes)?;
            let is_finished = |(_, child): &(&FiberId, &Fiber)| {
                child.parent == Some(*id) && matches!(child.phase, Phase::Finished(_))
            };
            fiber.finished_children = fibers.iter().rev().filter(is_finished).map(|(id, _)| *id).collect();
            stop = own_stop.or(stop);
            fibers.insert(*id, fiber);
        }
        let mut stopped_fiber = MAIN_FIBER;
        let mut output = ending.as_ref().and_then(|ending| ending.output.clone());
        if let Some(redo) = redo {
            let (root, item) = (self.shared.state.allocate_serial(), self.shared.state.allocate_serial());
            let remaining = asides.range(redo.current.clone()..=redo.last.clone()).skip(1);
            let remaining: BTreeSet<_> = remaining.filter_map(|(_, aside)| aside.get_id()).collect();
            fibers = move_under_retry(fibers, root, item, scopes.into_values().collect(), &mut self.shared.state);
            self.shared.state.item_retry = Some(ItemRetry {
                source: None,
                fiber: root,
                selection: Selection::Listed(
                    remaining.iter().map(|id| json!([id.batch, id.index])).collect::<Value>().into(),
                ),
                cursor: None,
                last_batch: serial,
                answer: redo.doubtful.map(|doubtful| OperatorAnswer {
                    output: None,
                    verdict: if doubtful == Doubtful::Skip { Verdict::Applied } else { Verdict::NotApplied },
                    operator: "an operator".into(),
                    write_numbers: Vec::new(),
                }),
                changed_variables: redo.changed,
                step: "resume".into(),
                total: remaining.len() as u64 + 1,
                done_count: 0,
                failed_count: 0,
                is_terminated: false,
                previous_outcome: None,
            });
            (output, stopped_fiber) = (Some(redo.output), item);
        }
        let output = output.map(|output| tag_summary(&output, &asides));
        if let Some(output) = output.clone() {
            fibers.insert(MAIN_FIBER, Fiber { phase: Phase::ListEnd, message: output.into(), ..Fiber::default() });
        }
        fibers.into_iter().for_each(|(id, fiber)| self.shared.fibers.insert(id, Box::new(fiber)));
        if let Some(ending) = ending {
            let error = ending.error.as_ref().map(convert_error).transpose()?;
            let (status, reason, output) = (ending.status, ending.reason, ending.output.and(output));
            self.shared.state.outcome = Some(RunOutcome { status, reason, output, error, location: None });
        }
        let (program, shared) = (&self.program, &mut self.shared);
        shared.with_fiber(program, stopped_fiber, |cx| stop.map(|stop| cx.fiber.phase = halt(cx, stop)));
        let mut open_items: BTreeSet<_> = asides.values().filter_map(Aside::get_id).collect();
        for id in shared.fibers.get_ids().into_iter().rev() {
            shared.with_fiber(program, id, |cx| record_live_batches(cx, &mut open_items));
        }
        let current = current_key.and_then(|key| asides.get(&key));
        let current = current.zip(shared.fibers.get(stopped_fiber).map(|fiber| fiber.stack.clone()));
        let others = checkpoints.iter().map(|(aside, checkpoint)| (*aside, checkpoint.fault.checkpoint.stack.clone()));
        let mut recorded_batches = BTreeSet::new();
        for (aside, stack) in others.chain(current) {
            if aside.get_id().is_some_and(|id| recorded_batches.insert(id.batch)) {
                shared.with_fiber(program, MAIN_FIBER, |cx| record_aside_batch(cx, aside, &stack));
            }
        }
        for (aside, checkpoint) in checkpoints {
            shared.with_fiber(program, MAIN_FIBER, |cx| record_aside(cx, aside, checkpoint));
        }
        Ok(())
    }
}

/// Format 1 retried an item on the main fiber. That becomes the child `item` of the retry's fiber `root`.
fn move_under_retry(
    fibers: BTreeMap<FiberId, Fiber>,
    root: FiberId,
    item: FiberId,
    scopes: Vec<Scope>,
    state: &mut crate::state::RunState,
) -> BTreeMap<FiberId, Fiber> {
    // A child's id must be larger than its parent's.
    let new_ids: BTreeMap<_, _> =
        fibers.keys().map(|id| (*id, if *id == MAIN_FIBER { item } else { state.allocate_serial() })).collect();
    let mut retry = Fiber { phase: Phase::RetryItems, child_count: 1, is_retry: true, ..Fiber::default() };
    retry.resources.scopes = scopes;
    let renumber = |(id, fiber): (FiberId, Fiber)| {
        let finished_children = fiber.finished_children.iter().map(|child| new_ids[child]).collect();
        let parent = Some(fiber.parent.and_then(|parent| new_ids.get(&parent).copied()).unwrap_or(root));
        (new_ids[&id], Fiber { parent, finished_children, is_retry: true, ..fiber })
    };
    fibers.into_iter().map(renumber).chain([(root, retry)]).collect()
}

/// Format 1 recognised the summary of a batch by its fields.
fn tag_summary(value: &Data, asides: &BTreeMap<String, Aside>) -> Data {
    let first = &value["failures"][0];
    let is_listed = |aside: &&Aside| first["index"] == aside.item.index && first["error"] == *aside.listed;
    let aside = asides.values().filter(|_| value["total"].is_number() && !first.is_null()).find(is_listed);
    aside.and_then(Aside::get_id).map_or_else(|| value.clone(), |id| Data::with_tag(Value::clone(value), id.batch))
}

/// Records the batches that a fiber is running. Their started items have succeeded, apart from `open_items`.
fn record_live_batches(cx: &mut Context, open_items: &mut BTreeSet<ItemId>) {
    let error = if let Phase::Halted(stop) = &cx.fiber.phase { stop.get_error().cloned() } else { None };
    for depth in cx.fiber.get_item_depths() {
        let frame = cx.fiber.stack[depth].clone();
        open_items.extend(frame.get_item_id());
        if let Some((batch, mut active)) = frame.get_batch_id().zip(frame.get_item().cloned()) {
            record_stopped_item(
                cx,
                (batch, frame.step),
                &mut active,
                error.as_ref(),
                &cx.fiber.resources.writes.clone(),
                false,
            );
        }
    }
    for depth in cx.fiber.base_depth..cx.fiber.stack.len() {
        let frame = &cx.fiber.stack[depth];
        let batch = frame.get_batch_id().and_then(|id| cx.fiber.resources.get_batch(id));
        let Some(batch) = batch.filter(|batch| batch.is_listed) else { continue };
        let (id, end, step) = (batch.id, batch.next_index, cx.program.steps[frame.step].name.clone());
        open_items.extend(batch.unfinished.iter().map(|item| ItemId { batch: id, index: item.active.item.index }));
        record_batch(cx, depth);
        let open_indexes =
            open_items.range(ItemId { batch: id, index: 0 }..ItemId { batch: id, index: end }).map(|open| open.index);
        let mut first = 0;
        for open_index in open_indexes.chain([end]) {
            if open_index > first {
                let record =
                    ItemRecord::new(id, step.clone(), Item { index: first, ..Item::default() }, ItemStatus::Succeeded);
                cx.shared.ledger.put_item(ItemRecord { range_length: Some(open_index - first), ..record });
            }
            first = open_index + 1;
        }
    }
}

/// `stack` is that of the item.
fn record_aside_batch(cx: &mut Context, aside: &Aside, stack: &[Frame]) {
    let (Some(id), Some(frames)) = (aside.get_id(), stack.get(..aside.floor)) else { return };
    let call = frames.iter().rfind(|frame| frame.is_in_call());
    let call_scope = call.and_then(|call| aside.fault.scopes.iter().find(|(serial, _)| *serial == call.serial));
    let mut scope =
        call_scope.map_or_else(|| cx.shared.state.root_scope.clone(), |(serial, scope)| scope.clone().convert(*serial));
    scope.variables = aside.context.clone().filter(|_| call.is_none()).unwrap_or(scope.variables);
    let json = serialize_pinned(cx, &BatchContext { step: aside.batch, scope, table: None });
    let live_batch = cx.fiber.resources.get_batch(id.batch).filter(|batch| batch.is_listed);
    let record = BatchRecord {
        id: id.batch,
        step: cx.program.steps[aside.batch].name.clone(),
        ancestors: frames.iter().flat_map(|frame| frame.get_serials()).collect(),
        total: live_batch.and_then(|batch| batch.total),
        report: None,
        sensitive_values: cx.shared.sensitive.masker.find_marks(&json),
        context: String::from_utf8(json).ok(),
    };
    cx.shared.ledger.changes.push(LedgerChange::Batch(record));
}

fn record_aside(cx: &mut Context, aside: &Aside, checkpoint: ItemCheckpoint) {
    let (Some(id), step) = (aside.get_id(), cx.program.steps[aside.batch].name.clone()) else { return };
    let mut record = ItemRecord::new(id.batch, step, checkpoint.active.item.clone(), ItemStatus::Succeeded);
    record.retry_result = aside.mended.clone();
    if aside.mended.is_none() {
        let doubts = select_outermost_doubts(checkpoint.resources.writes.iter());
        let error = &checkpoint.fault.error;
        record.status =
            if error.is_in_doubt() || !doubts.is_empty() { ItemStatus::InDoubt } else { ItemStatus::Failed };
        (record.error, record.writes_in_doubt) =
            (Some(error.clone()), doubts.iter().map(|write| write.record.get_reference()).collect());
        attach_checkpoint(cx, &mut record, &checkpoint);
    }
    cx.shared.ledger.put_item(record);
}
