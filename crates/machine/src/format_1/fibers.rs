//! Converts fibers. Format 1 kept batches, call scopes and writes inside frames and faults; they become resources.

use super::stored as old;
use crate::context::Shared;
use crate::ledger::ItemCheckpoint;
use crate::state::{
    ActiveItem, Attempts, Batch, BlockProgress, Cause, Checkpoint, Construct, Continuation, DetourVisit, Digest, Fault,
    Fiber, Frame, Item, ItemEnd, Message, Occurrences, OpenWrite, Overlay, Phase, ROOT_SCOPE, Reason, Resources, Scope,
    Serial, Stage, StepError, Stop, Table, UnfinishedItem, WriteRecord,
};
use retoma_flow::{Kind, Lane, Program};
use retoma_model::{Data, ErrorReport};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const ADVICE_START: &str = "; the write may have happened, so it is not sent again";

type Result<T> = std::result::Result<T, String>;

pub struct Converter<'a> {
    pub program: &'a Program,
    /// Those that no fiber or item has taken yet.
    pub doubts: BTreeMap<String, old::Doubt>,
    /// For the ledger.
    pub writes: Vec<WriteRecord>,
    pub current: Destination,
}

/// The fiber or the item that is being converted.
#[derive(Default)]
pub struct Destination {
    base_depth: usize,
    pub resources: Resources,
    /// Of its own frames and iterations.
    serials: BTreeSet<Serial>,
    /// Of the steps that its checkpoints and its stack end at.
    top_serials: BTreeSet<Serial>,
}

pub fn convert_error(error: &Data) -> Result<Arc<StepError>> {
    let mut report = ErrorReport::deserialize(&**error).map_err(|cause| format!("an error is malformed: {cause}"))?;
    let advice = report.error.split_off(report.error.rfind(ADVICE_START).unwrap_or(report.error.len()));
    Ok(Arc::new(StepError {
        kind: report.kind,
        text: report.error,
        code: report.code,
        body: report.body.into(),
        step: report.step.into(),
        attempt: report.attempt,
        is_permanent: report.permanent,
        doubt: report.in_doubt.then_some(advice),
        timestamp: report.timestamp,
    }))
}

fn convert_optional_error(error: &Option<Data>) -> Result<Option<Arc<StepError>>> {
    error.as_ref().map(convert_error).transpose()
}

fn convert_message(message: &old::Message) -> Message {
    Message { data: message.data.clone(), is_authored: message.stated }
}

fn convert_counts(counts: &old::Counts) -> Occurrences {
    Occurrences(counts.iter().map(|(step, count)| (*step, (*count, 0))).collect())
}

fn convert_item(item: &old::Item, serial: Serial) -> Box<ActiveItem> {
    let item = Item { index: item.index, value: item.value.clone(), ..Item::default() };
    Box::new(ActiveItem { item, serial, needs_record: true, ..ActiveItem::default() })
}

impl<'a> Converter<'a> {
    pub fn new(program: &'a Program, doubts: BTreeMap<String, old::Doubt>) -> Self {
        Self { program, doubts, writes: Vec::new(), current: Destination::default() }
    }

    /// Puts every write in the ledger, including the doubts that nothing in progress holds.
    pub fn finish(mut self, shared: &mut Shared) {
        for (key, doubt) in std::mem::take(&mut self.doubts) {
            self.convert_doubt(&key, &doubt, None);
        }
        shared.state.write_count = self.writes.len() as u64;
        shared.ledger.writes = self.writes;
    }

    /// Runs `work` for another fiber or item, and returns its resources too.
    fn convert_within<T>(
        &mut self,
        base_depth: usize,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Resources)> {
        let outer = std::mem::replace(&mut self.current, Destination { base_depth, ..Destination::default() });
        let result = work(self)?;
        let Destination { serials, top_serials, mut resources, .. } = std::mem::replace(&mut self.current, outer);
        let held: Vec<_> =
            self.doubts.extract_if(.., |_, doubt| doubt.within.iter().any(|holder| serials.contains(holder))).collect();
        for (key, doubt) in held {
            let is_behind = !doubt.within.iter().any(|holder| top_serials.contains(holder));
            resources.writes.push(OpenWrite {
                is_behind,
                has_unrecorded_siblings: true,
                ..self.convert_doubt(&key, &doubt, None)
            });
        }
        Ok((result, resources))
    }

    pub fn convert_aside(&mut self, aside: &old::Aside) -> Result<ItemCheckpoint> {
        let (fault, mut resources) = self.convert_within(aside.floor, |this| this.convert_fault(&aside.fault))?;
        let around = fault.checkpoint.stack.get(..aside.floor).ok_or("an item set aside has too few frames")?;
        resources.scopes.retain(|scope| around.iter().all(|frame| frame.serial != scope.serial));
        // An item in doubt whose writes are all settled would run again without an answer.
        resources.writes.retain(|write| write.record.is_in_doubt() || !fault.error.is_in_doubt());
        let active = *convert_item(&aside.item, around.last().map_or(0, |frame| frame.lane_serial));
        Ok(ItemCheckpoint { active, fault, base_depth: aside.floor, resources, restarts: false, last_message: None })
    }

    /// Takes the fiber's call scopes out of `scopes`.
    pub fn convert_fiber(
        &mut self,
        fiber: &old::Fiber,
        stop: Option<&old::Stop>,
        scopes: &mut BTreeMap<Serial, Scope>,
    ) -> Result<(Fiber, Option<Stop>)> {
        let ((fiber, stop), resources) = self.convert_within(fiber.floor, |this| {
            let own_frames = fiber.stack.iter().skip(fiber.floor);
            this.current.resources.scopes = own_frames.filter_map(|frame| scopes.remove(&frame.serial)).collect();
            let stack = this.convert_stack(&fiber.stack, Some(&fiber.phase))?;
            let convert_cause = |cause: &old::Cause| {
                Ok(Cause {
                    stack: this.convert_stack(&cause.stack, None)?,
                    fault: Box::new(this.convert_fault(&cause.fault)?),
                })
            };
            let causes = fiber.causes.iter().filter(|_| stop.is_none()).map(convert_cause).collect::<Result<_>>()?;
            let fiber = Fiber {
                phase: this.convert_phase(&fiber.phase)?,
                message: convert_message(&fiber.message),
                occurrences: convert_counts(&fiber.passes),
                error: convert_optional_error(&fiber.error)?,
                error_counts: fiber.errors.clone(),
                burst_lengths: fiber.bursts.clone(),
                action_count: fiber.actions,
                idle_jump_count: fiber.idle_jumps,
                parent: fiber.parent,
                base_depth: fiber.floor,
                overlay: (fiber.private.as_ref()).map(|private| Overlay {
                    scope: private.scope,
                    variables: private.vars.clone(),
                    is_isolated: private.takes_all,
                }),
                child_count: fiber
                    .stack
                    .last()
                    .and_then(|frame| frame.batch.as_ref())
                    .map_or(0, |batch| batch.running.len()),
                stack,
                causes,
                ..Fiber::default()
            };
            Ok((fiber, stop.map(|stop| this.convert_stop(stop)).transpose()?))
        })?;
        Ok((Fiber { resources, ..fiber }, stop))
    }

    /// `phase` is given for the stack that a fiber is running, which must be converted before its copies.
    fn convert_stack(&mut self, stack: &[old::Frame], phase: Option<&old::Phase>) -> Result<Vec<Frame>> {
        self.current.top_serials.extend(stack.last().map(|frame| frame.serial));
        let mut frames: Vec<Frame> = Vec::new();
        for (depth, frame) in stack.iter().enumerate() {
            let kind = &self.program.steps.get(frame.step).ok_or("a frame names a step that its flow lacks")?.kind;
            let base_depth = self.current.base_depth;
            self.current.serials.extend((depth >= base_depth).then_some(frame.serial));
            // A frame that has opened no list has the lane serial 0, which identifies nothing.
            self.current
                .serials
                .extend((depth + 1 >= base_depth && frame.lane_serial != 0).then_some(frame.lane_serial));
            if let Some(batch) = &frame.batch {
                self.convert_batch(batch, frame, &frames, phase.is_some())?;
            }
            let own_phase = phase.filter(|_| depth + 1 == stack.len());
            let construct = self.convert_construct(kind, frame, &frames, own_phase)?;
            frames.push(Frame {
                has_unknown_outcome: false,
                step: frame.step,
                serial: frame.serial,
                input: convert_message(&frame.input),
                occurrences: convert_counts(&frame.passes_before),
                construct,
                deadline: frame.deadline,
                lane: frame.lane,
                lane_serial: frame.lane_serial,
                detour: frame.visit.as_ref().map(|visit| self.convert_visit(visit)).transpose()?,
                continuation: frame
                    .interlude
                    .as_deref()
                    .map(|interlude| self.convert_interlude(interlude))
                    .transpose()?,
                first_batch: frame.has_asides.then_some(frame.serial),
                has_past_doubt: false,
                replays_writes: false,
            });
        }
        Ok(frames)
    }

    fn convert_construct(
        &mut self,
        kind: &Kind,
        frame: &old::Frame,
        outer: &[Frame],
        phase: Option<&old::Phase>,
    ) -> Result<Construct> {
        Ok(match kind {
            Kind::Work(_) => Construct::Work { write: self.convert_write(frame, outer, phase) },
            Kind::Block => Construct::Block {
                owes_finally: frame.owes_finally,
                write: self.convert_write(frame, outer, phase).or_else(|| {
                    // The copies in a child fiber or an item set aside had dropped it.
                    self.program.steps[frame.step]
                        .is_writing_block()
                        .then_some(Digest(0))
                        .filter(|_| frame.lane == Some(Lane::Body))
                }),
                progress: if frame.wrote { BlockProgress::Written } else { BlockProgress::Unsent },
            },
            Kind::Decision(_) => Construct::Decision { route: frame.route },
            Kind::Retry(_) => Construct::Retry {
                attempts: frame.attempts.as_ref().map(|attempts| self.convert_attempts(attempts)).transpose()?,
            },
            Kind::ForEach(_) => Construct::ForEach {
                batch: (frame.batch.is_some() || frame.item.is_some()).then_some(frame.serial),
                item: frame.item.as_ref().map(|item| {
                    Box::new(ActiveItem {
                        first_batch: frame.has_asides.then_some(frame.lane_serial),
                        ..*convert_item(item, frame.lane_serial)
                    })
                }),
                action_count: frame.lap_actions,
            },
            Kind::While { .. } => Construct::While {
                iteration: frame.lap,
                action_count: frame.lap_actions,
                occurrences: Occurrences::default(),
            },
            other => Construct::new(other),
        })
    }

    fn convert_attempts(&mut self, attempts: &old::Attempts) -> Result<Box<Attempts>> {
        let last =
            attempts.last.as_ref().map(|(fault, result)| Ok::<_, String>((self.convert_fault(fault)?, result.clone())));
        let old::Attempts { number, deadline, has_evidence, .. } = *attempts;
        Ok(Box::new(Attempts { number, deadline, has_evidence, last: last.transpose()? }))
    }

    /// The first copy of a batch is its latest. If the flow has left the batch, its item goes back to it.
    fn convert_batch(
        &mut self,
        batch: &old::Batch,
        frame: &old::Frame,
        outer: &[Frame],
        is_running: bool,
    ) -> Result<()> {
        if self.current.resources.get_batch(frame.serial).is_some() {
            return Ok(());
        }
        let mut unfinished = Vec::new();
        for old::Unfinished { item, lap, stop } in &batch.unfinished {
            let suspended = stop.as_deref().map(|stop| self.convert_suspended(stop, outer)).transpose()?;
            unfinished.push(UnfinishedItem { active: convert_item(item, *lap), suspended });
        }
        let left_item = frame.item.as_ref().filter(|_| !is_running);
        unfinished.extend(
            left_item.map(|item| UnfinishedItem { active: convert_item(item, frame.lane_serial), suspended: None }),
        );
        let halt = batch.halt.as_ref().map(|end| self.convert_item_end(end)).transpose()?;
        self.current.resources.batches.push(Batch {
            table: (batch.table.as_ref()).map(|table| Table {
                receipts: Vec::new(),
                failure_count: 0,
                config: table.config.clone(),
                cursor: table.cursor.clone(),
                is_exhausted: table.ended,
            }),
            page: batch.buffer.clone(),
            page_index: batch.position,
            next_index: batch.started,
            total: batch.total,
            done_count: batch.done,
            failed_count: batch.failures.as_array().map_or(0, Vec::len) as u64,
            consecutive_failures: batch.failed_in_a_row,
            results: batch.results.clone(),
            is_listed: outer.iter().all(|frame| frame.get_item().is_none()),
            unfinished,
            halt,
            ..Batch::new(frame.serial, frame.serial, Stage::Streaming)
        });
        Ok(())
    }

    fn convert_suspended(&mut self, stop: &old::Stop, outer: &[Frame]) -> Result<Box<(Fiber, Stop)>> {
        let (base_depth, scope) =
            (outer.len() + 1, outer.iter().rfind(|frame| frame.is_in_call()).map_or(ROOT_SCOPE, |call| call.serial));
        let (stop, mut resources) = self.convert_within(base_depth, |this| this.convert_stop(stop))?;
        resources.scopes.retain(|own| outer.iter().all(|frame| frame.serial != own.serial));
        self.current.resources.writes.append(&mut resources.writes);
        let checkpoint = stop.get_checkpoint();
        let variables =
            checkpoint.item_variables.iter().filter(|(serial, _)| *serial == scope).flat_map(|(_, own)| own.iter());
        let overlay = Some(Overlay { scope, variables: variables.cloned().collect(), is_isolated: true });
        let stack = checkpoint.stack.iter().take(base_depth).cloned().collect();
        Ok(Box::new((Fiber { stack, base_depth, overlay, resources, ..Fiber::default() }, stop)))
    }

    fn convert_visit(&mut self, visit: &old::Visit) -> Result<Box<DetourVisit>> {
        let fault = visit.fault.as_deref().map(|fault| self.convert_fault(fault)).transpose()?.map(Box::new);
        Ok(Box::new(DetourVisit {
            detour: visit.detour,
            error: convert_optional_error(&visit.error)?,
            fault,
            has_origin_failed: visit.origin_failed,
        }))
    }

    fn convert_interlude(&mut self, interlude: &old::Interlude) -> Result<Box<Continuation>> {
        let (message, error) = (convert_message(&interlude.message), convert_optional_error(&interlude.error)?);
        Ok(Box::new(Continuation { phase: self.convert_phase(&interlude.then)?, message, error }))
    }

    fn convert_checkpoint(
        &mut self,
        checkpoint: &old::Checkpoint,
        scopes: &[(Serial, old::VarScope)],
    ) -> Result<Arc<Checkpoint>> {
        // Of two copies of a scope, format 1 used the later.
        for (serial, scope) in scopes.iter().rev() {
            if self.current.resources.scopes.iter().all(|known| known.serial != *serial) {
                self.current.resources.scopes.push(scope.clone().convert(*serial));
            }
        }
        let (occurrences, item_variables) = (convert_counts(&checkpoint.passes), checkpoint.item_vars.clone());
        Ok(Arc::new(Checkpoint { stack: self.convert_stack(&checkpoint.stack, None)?, occurrences, item_variables }))
    }

    fn convert_fault(&mut self, fault: &old::Fault) -> Result<Fault> {
        Ok(Fault {
            holds_saga: false,
            is_interruption: false,
            error: convert_error(&fault.error)?,
            step: fault.step,
            line: fault.line,
            retry_after: fault.retry_after,
            is_counted: fault.counted,
            is_propagated: fault.passed_up,
            has_evidence: fault.recorded,
            checkpoint: self.convert_checkpoint(&fault.checkpoint, &fault.scopes)?,
        })
    }

    fn convert_stop(&mut self, stop: &old::Stop) -> Result<Stop> {
        Ok(match stop {
            old::Stop::Error(fault) => Stop::Error(self.convert_fault(fault)?),
            old::Stop::Asked { checkpoint, scopes } => Stop::Requested(self.convert_checkpoint(checkpoint, scopes)?),
        })
    }

    fn convert_item_end(&mut self, end: &old::ItemEnd) -> Result<ItemEnd> {
        Ok(match end {
            old::ItemEnd::Passed => ItemEnd::Passed,
            old::ItemEnd::SetAside(fault) => ItemEnd::SetAside(Box::new(self.convert_fault(fault)?)),
            old::ItemEnd::Failed(fault) => ItemEnd::Failed(Box::new(self.convert_fault(fault)?)),
            old::ItemEnd::Terminated(stop) => ItemEnd::Terminated(Box::new(self.convert_stop(stop)?)),
            old::ItemEnd::Stopped => ItemEnd::TimedOut,
        })
    }

    fn convert_phase(&mut self, phase: &old::Phase) -> Result<Phase> {
        use old::Phase as Old;
        Ok(match phase {
            Old::Enter(step) => Phase::Enter(*step),
            Old::Begin => Phase::Begin,
            Old::Start => Phase::Start,
            Old::Assign(index) => Phase::Assign(*index),
            Old::Perform => Phase::Perform,
            Old::Judge { response, failure } => Phase::Judge { response: response.clone(), failure: failure.clone() },
            Old::Report(failure) => Phase::ReportToGate(failure.clone()),
            Old::Sleep { until, then } => Phase::Sleep { until: *until, then: Box::new(self.convert_phase(then)?) },
            Old::Recover { wait } => Phase::RecoverPage { wait: *wait },
            Old::ListEnd | Old::Ended => Phase::ListEnd,
            Old::NextLap => Phase::NextIteration,
            Old::NextAttempt => Phase::NextAttempt,
            Old::Pass(jump) => Phase::Pass(*jump),
            Old::Skip => Phase::Skip,
            Old::Fail(fault) => Phase::Fail(Box::new(self.convert_fault(fault)?)),
            Old::Verify(pending) => Phase::Verify(Box::new(self.convert_phase(pending)?)),
            Old::Count(fault) => Phase::Count(Box::new(self.convert_fault(fault)?)),
            Old::Decide(fault) => Phase::Decide(Box::new(self.convert_fault(fault)?)),
            Old::Repeat => Phase::Repeat,
            Old::Unwind { depth, failing, then } => Phase::unwind(*depth, *failing, self.convert_phase(then)?),
            Old::Arrive(step) => Phase::Arrive(*step),
            Old::Detour(visit) => Phase::Detour(self.convert_visit(visit)?),
            Old::EndItem(end) => Phase::end_item(self.convert_item_end(end)?),
            Old::Break => Phase::Break(Box::new(ItemEnd::Passed)),
            Old::Expire => Phase::Expire,
            Old::Terminate(stop) => Phase::Stop(Reason::Terminate, Box::new(self.convert_stop(stop)?)),
            Old::ItemDone(end) => Phase::Finished(Box::new(self.convert_item_end(end)?)),
        })
    }
}
