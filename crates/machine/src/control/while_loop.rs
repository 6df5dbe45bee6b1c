//! `while`.

use super::stack::{end_inner_errors, open_lane};
use crate::context::{Context, Transition, raise, require};
use crate::recording::writes::end_while_iteration;
use crate::state::{Construct, Phase};
use retoma_flow::{Lane, Template};
use retoma_model::{ErrorKind, Failure};
use std::ops::ControlFlow::Continue;

fn get_iteration<'a>(cx: &'a mut Context) -> Transition<&'a mut u64> {
    let iteration =
        if let Construct::While { iteration, .. } = &mut cx.frame_mut().construct { Some(iteration) } else { None };
    require(iteration, "the iteration of a `while`")
}

pub fn start(cx: &mut Context) -> Phase {
    cx.frame_mut().lane = Some(Lane::Body);
    Phase::NextIteration
}

pub fn start_iteration(cx: &mut Context, condition: &Template, max_iterations: u64) -> Transition {
    if !cx.evaluate_condition(condition)? {
        return Continue(Phase::Pass(None));
    }
    let iteration = *get_iteration(cx)?;
    if max_iterations != 0 && iteration >= max_iterations {
        let text =
            format!("the condition still holds after {max_iterations} iterations; raise `max` if that is intended");
        return raise(Failure::new(ErrorKind::Exhausted, text));
    }
    let occurrences = cx.fiber.occurrences.clone();
    cx.frame_mut().construct = Construct::While { iteration, action_count: 0, occurrences };
    Continue(open_lane(cx, Lane::Body))
}

pub fn end_iteration(cx: &mut Context) -> Transition {
    end_inner_errors(cx);
    *get_iteration(cx)? += 1;
    cx.fiber.occurrences.count_completed(cx.frame().step);
    end_while_iteration(cx, cx.frame().lane_serial);
    Continue(Phase::NextIteration)
}
