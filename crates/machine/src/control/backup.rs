//! A run that was restored from a backup may have made any of its next writes since.

use super::verify::handle_doubt;
use crate::context::Context;
use crate::recording::doubts::put_in_doubt;
use crate::recording::writes::{find_enclosing_block, get_own_write, update_write};
use crate::state::{OpenWrite, Phase};
use retoma_model::{ErrorKind, Failure};

/// Whether nothing is known of the step's write from after the restore, nor of the block that it is part of.
pub fn may_predate_restore(cx: &Context) -> bool {
    let Some(restored_at) = cx.shared.run_context.restored_at else { return false };
    // A lookup costs little, so it goes on whatever an operator has said.
    let has_verify = cx.fiber.stack[cx.fiber.get_first_holder_depth()..]
        .iter()
        .any(|frame| cx.program.steps[frame.step].verify.is_some());
    if cx.shared.state.cleared_restore == Some(restored_at) && !has_verify {
        return false;
    }
    let is_known = |write: &OpenWrite| {
        let last_send = write.record.sends.last();
        let time = last_send.map(|send| send.resolution.as_ref().map_or(send.at, |resolution| resolution.at));
        write.record.is_idempotent || time >= Some(restored_at)
    };
    let block =
        find_enclosing_block(cx).and_then(|depth| cx.fiber.resources.get_write(cx.fiber.stack[depth].get_write()?));
    !get_own_write(cx).into_iter().chain(block).any(is_known)
}

/// Puts the send that has just been recorded in doubt, in place of making it. `send` is the phase that makes it.
pub fn doubt_send(cx: &mut Context, send: Phase) -> Phase {
    let text = "the run was restored from a backup, and may have made this write after the backup was taken";
    let mut fault = cx.create_fault(Failure::new(ErrorKind::Interrupted, text).maybe_done());
    put_in_doubt(cx, &mut fault);
    let restored_at = cx.shared.run_context.restored_at.unwrap_or(cx.shared.now);
    cx.frame().get_write().and_then(|id| update_write(cx, id, |write| write.checked_at = restored_at));
    handle_doubt(cx, send)
}
