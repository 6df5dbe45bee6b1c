//! `block`, which with `effect: write` counts as one write.

use super::backup::{doubt_send, may_predate_restore};
use super::stack::open_lane;
use super::verify::handle_doubt;
use crate::context::{Context, Transition};
use crate::recording::writes::{KeySource, WriteAction, begin_send, open_write};
use crate::state::Phase;
use retoma_flow::{Lane, StepId};
use std::ops::ControlFlow::Continue;

/// `target` is the step inside the block that a `goto` is going to.
pub fn start(cx: &mut Context, target: Option<StepId>) -> Transition {
    if cx.step().is_writing_block() {
        let send = target.map_or(Phase::Start, Phase::EnterBlock);
        match open_write(cx, &[], false)? {
            WriteAction::Send(content) if may_predate_restore(cx) => {
                begin_send(cx, content, "block".into(), KeySource::None)?;
                return Continue(doubt_send(cx, send));
            }
            WriteAction::Send(content) => _ = begin_send(cx, content, "block".into(), KeySource::None)?,
            WriteAction::InDoubt => return Continue(handle_doubt(cx, send)),
            WriteAction::Replay(output) => {
                cx.mark_arrival(&output);
                cx.fiber.message = output.into();
                return Continue(Phase::Pass(None));
            }
        }
    }
    let first = open_lane(cx, Lane::Body);
    Continue(target.map_or(first, Phase::Arrive))
}
