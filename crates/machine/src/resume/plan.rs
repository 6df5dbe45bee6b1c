//! Decides what a request answers and retries, or why it is refused.

use super::selection::Target;
use super::{Plan, Planner, Refusal, TaskPerformer};
use crate::control::item_retry::can_verify;
use crate::control::restore::find_blocking_doubts;
use crate::ledger::{ItemStatus, Query, QueryResult};
use crate::state::{Fiber, FiberId, Frame, OpenWrite, Selection, Stop, Verdict};
use retoma_flow::Kind;
use serde_json::{Value, json};

/// Whether the step that stopped the fiber is in doubt because of an iteration that is over.
fn has_past_doubt(fiber: &Fiber) -> bool {
    fiber.stack.last().is_some_and(|frame| frame.has_past_doubt && frame.get_batch_id().is_none())
}

impl<P: TaskPerformer> Planner<'_, P> {
    pub(super) async fn plan_whole_run(&mut self) -> Result<Plan, Refusal> {
        let counts = match self.machine.may_have_set_aside_items() {
            true => self.query(Query::SetAsideCount(None)).await?,
            false => QueryResult::default(),
        };
        let mut plan = Plan { continues: true, ..Plan::default() };
        let has_ended = self.machine.outcome().is_some();
        let retries_all = self.is_main_finished() && (has_ended || !self.request.is_plain());
        if self.request.corrections.is_some() || retries_all && self.request.output.is_none() {
            plan.retry = Some((Selection::All, counts.set_aside_count));
        }
        let fibers = &self.machine.shared.fibers;
        let mut stops: Vec<_> = fibers.iter().filter_map(|(id, fiber)| Some((id, fiber, fiber.get_stop()?))).collect();
        stops.retain(|(.., stop)| !stop.is_interruption());
        if self.request.verdict.is_none() {
            // The process died during an item retry, which goes on while these fibers stay halted.
            let stays_halted = !has_ended && self.request.is_plain();
            return self.check_stops(if stays_halted { &[] } else { &stops }).map(|()| plan);
        }
        for (id, fiber) in fibers.iter() {
            let writes: Vec<_> = find_blocking_doubts(fiber).into_iter().cloned().collect();
            let is_in_doubt = fiber.get_stop().and_then(Stop::get_error).is_some_and(|error| error.is_in_doubt());
            if !writes.is_empty() || is_in_doubt && !(has_past_doubt(fiber) && counts.in_doubt_count > 0) {
                plan.answers.push((id, writes));
            }
        }
        let live_count: usize = plan.answers.iter().map(|(_, writes)| writes.len().max(1)).sum();
        let is_about_set_aside = self.request.answers_all && counts.in_doubt_count > 0;
        match (stops.first(), live_count as u64 + counts.in_doubt_count) {
            (Some((id, fiber, _)), _) if live_count == 0 && !is_about_set_aside && !has_past_doubt(fiber) => {
                if self.request.verdict == Some(Verdict::Applied) && self.machine.is_at_compensated_saga(fiber) {
                    let saga = fiber.stack.last().map(|frame| self.machine.program.steps[frame.step].name.clone());
                    return Err(Refusal::SagaCompensated(saga.unwrap_or_default()));
                }
                plan.answers.push((*id, Vec::new()))
            }
            (_, 0) => return Err(Refusal::NothingToAnswer),
            (_, count @ 2..) if !self.request.answers_all => return Err(Refusal::SeveralInDoubt(count)),
            _ if counts.in_doubt_count > 0 => _ = plan.retry.get_or_insert((Selection::InDoubt, counts.in_doubt_count)),
            _ => {}
        }
        Ok(plan)
    }

    /// Refuses to go on without a verdict where that could only fail again, or would repeat a step that has passed.
    fn check_stops(&self, stops: &[(FiberId, &Fiber, &Stop)]) -> Result<(), Refusal> {
        let program = &self.machine.program;
        let needs_verdict = |(_, fiber, stop): &(_, &Fiber, &Stop)| {
            let writes = &fiber.resources.writes;
            let is_resolved = writes.iter().any(|write| write.record.get_last_resolution().is_some())
                && find_blocking_doubts(fiber).is_empty()
                && !has_past_doubt(fiber);
            // Repeating the container sends nothing twice, and finds what has become of its items' doubts.
            let has_item_doubts = has_past_doubt(fiber) && self.machine.may_have_set_aside_items();
            !(is_resolved || has_item_doubts)
                && stop.get_error().is_some_and(|error| error.is_in_doubt())
                && !can_verify(program, find_blocking_doubts(fiber).into_iter())
        };
        let Some((step, _)) = stops.first().and_then(|(.., stop)| stop.get_location()) else { return Ok(()) };
        let step = &program.steps[step];
        let has_effect =
            !step.inside.is_empty() || matches!(step.kind, Kind::Work(_) | Kind::Call { .. } | Kind::Append(_));
        match stops[0].2 {
            _ if stops.iter().all(needs_verdict) => Err(Refusal::NeedsVerdict(format!("step `{}`", step.name))),
            Stop::Requested(_)
                if has_effect
                    && !self.machine.is_at_compensated_saga(stops[0].1)
                    && !stops[0].1.stack.last().is_some_and(Frame::is_compensating_saga) =>
            {
                Err(Refusal::PassedAndTerminated(step.name.clone()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn plan_targets(&mut self, targets: &[Target]) -> Result<Plan, Refusal> {
        let mut plan = Plan {
            write_numbers: targets.iter().filter_map(|target| target.write_number).collect(),
            ..Plan::default()
        };
        let (mut set_aside, has_verdict) = (Vec::new(), self.request.verdict.is_some());
        for Target { record, write_number } in targets {
            let is_selected = |write: &&OpenWrite| match (write_number, record) {
                (Some(number), _) => write.record.number == *number,
                (None, record) => record.as_ref().is_some_and(|record| write.record.items.contains(&record.get_id())),
            };
            let mut live_writes = Vec::new();
            for (id, fiber) in self.machine.shared.fibers.iter() {
                let open = fiber.resources.writes.iter().filter(|write| write.record.is_in_doubt() && !write.is_behind);
                let candidates = if write_number.is_some() { open.collect() } else { find_blocking_doubts(fiber) };
                live_writes.extend(candidates.into_iter().filter(is_selected).map(|write| (id, write.clone())));
            }
            let Some(record) = record.as_ref().filter(|_| write_number.is_none() || live_writes.is_empty()) else {
                live_writes.first().ok_or_else(|| Refusal::WriteIsPast(write_number.unwrap_or(0)))?;
                plan.answers.extend(live_writes.into_iter().map(|(id, write)| (id, vec![write])));
                plan.continues = true;
                continue;
            };
            let (label, is_set_aside) = (self.mask_label(&record.item), record.checkpoint.is_some());
            let writes = match is_set_aside {
                true => self.read_checkpoint(record)?.resources.writes,
                false => live_writes.iter().map(|(_, write)| write.clone()).collect(),
            };
            let is_in_doubt = record.status == ItemStatus::InDoubt;
            if record.status.is_closed() || has_verdict && !is_in_doubt {
                return Err(Refusal::WrongStatus { item: label, status: record.status });
            } else if !is_set_aside && self.find_live_item(record.get_id()).is_none() {
                return Err(Refusal::NotResumableAlone(label));
            } else if is_in_doubt && !has_verdict && !can_verify(&self.machine.program, writes.iter()) {
                return Err(Refusal::NeedsVerdict(label));
            } else if has_verdict
                && write_number.is_none()
                && record.writes_in_doubt.len() > 1
                && !self.request.answers_all
            {
                return Err(Refusal::SeveralInItem { item: label, writes: record.writes_in_doubt.clone() });
            }
            self.check_output_is_given(&writes)?;
            if is_set_aside {
                set_aside.push(record.get_id());
            } else {
                plan.answers
                    .extend(live_writes.into_iter().filter(|_| has_verdict).map(|(id, write)| (id, vec![write])));
                plan.continues = true;
            }
        }
        if targets.iter().any(|target| target.write_number.is_none()) {
            plan.write_numbers.clear();
        }
        set_aside.sort();
        set_aside.dedup();
        let pairs: Value = set_aside.iter().map(|id| json!([id.batch, id.index])).collect();
        plan.retry = (!set_aside.is_empty()).then(|| (Selection::Listed(pairs.into()), set_aside.len() as u64));
        Ok(plan)
    }
}
