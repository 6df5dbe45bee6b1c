//! Brings the ledger up to date when a cancel, a limiter or a crash has cut fibers short.

use super::batches::save_context;
use super::doubts::{put_in_doubt, recreate_failure};
use super::items::record_stopped_item;
use super::writes::update_write;
use crate::context::{Context, Shared};
use crate::state::{BlockProgress, OpenWrite, Phase, SendOutcome, Waiting, WriteStatus};
use crate::warning;
use retoma_flow::Program;
use std::collections::HashMap;

pub fn record_interruption(program: &Program, shared: &mut Shared, has_crashed: bool) {
    // The event that ends the run stays the last one.
    let ended = shared.outputs.pop_if(|_| shared.state.outcome.is_some());
    let group = shared.state.get_active_group();
    let running = shared
        .fibers
        .iter()
        .filter(|(_, fiber)| fiber.get_group() == group && !matches!(fiber.phase, Phase::Halted(_)));
    let ids: Vec<_> = running.map(|(id, _)| id).collect();
    // An item's writes may be in the fibers of its inner loops.
    let mut writes_by_iteration = HashMap::<_, Vec<OpenWrite>>::new();
    for id in &ids {
        for write in shared.with_fiber(program, *id, record_writes).into_iter().flatten() {
            write
                .iterations
                .iter()
                .for_each(|serial| writes_by_iteration.entry(*serial).or_default().push(write.clone()));
        }
    }
    for id in ids {
        shared.with_fiber(program, id, |cx| {
            (cx.fiber.base_depth..cx.fiber.stack.len()).for_each(|depth| save_context(cx, depth));
            for depth in cx.fiber.get_item_depths() {
                let frame = &mut cx.fiber.stack[depth];
                let Some((batch, mut active)) = frame.get_batch_id().zip(frame.replace_item(None)) else { continue };
                let step = frame.step;
                if cx.fiber.child_count > 0 && active.claim_owner.is_some() {
                    active.restart_obstacle.get_or_insert_with(|| "its inner loop was interrupted".into());
                }
                let writes = writes_by_iteration.get(&active.serial).map_or(&[][..], Vec::as_slice);
                record_stopped_item(cx, (batch, step), &mut active, None, writes, has_crashed);
                cx.fiber.stack[depth].replace_item(Some(active));
            }
        });
    }
    shared.outputs.extend(ended);
}

/// Gives each send in progress an outcome. Returns the fiber's open writes.
fn record_writes(cx: &mut Context) -> Vec<OpenWrite> {
    cx.fiber.waiting = Waiting::Nothing;
    let mut may_have_written = cx.fiber.child_count > 0;
    for depth in (cx.fiber.base_depth..cx.fiber.stack.len()).rev() {
        let frame = &cx.fiber.stack[depth];
        may_have_written |= frame.get_block_progress() == BlockProgress::Written;
        let write = frame.get_write().and_then(|id| cx.fiber.resources.get_write(id));
        let is_open = |write: &&OpenWrite| match write.record.get_status() {
            WriteStatus::Rejected => frame.is_in_write_block(),
            status => status == WriteStatus::Sending,
        };
        let Some(write) = write.filter(is_open) else { continue };
        let (id, is_idempotent, failure) = (write.record.id, write.record.is_idempotent, recreate_failure(write));
        if cx.program.steps[frame.step].is_writing_block() && !may_have_written {
            let detail = "the run was interrupted before the block's first write".into();
            update_write(cx, id, |write| write.record.finish_send(SendOutcome::Rejected, Some(detail)));
        } else if is_idempotent {
            update_write(cx, id, |write| write.record.finish_send(SendOutcome::Unknown, Some(failure.text)));
        } else {
            may_have_written = true;
            let inner_frames = cx.fiber.stack.split_off(depth + 1);
            cx.emit_event(warning!(
                "write_interrupted",
                "the run stopped while this step was writing, so the write may or may not have happened"
            ));
            let mut fault = cx.create_fault(failure);
            put_in_doubt(cx, &mut fault);
            cx.fiber.stack.extend(inner_frames);
        }
    }
    cx.fiber.resources.writes.clone()
}
