//! Stopping a fiber that has not failed, at a point from which a resume can go on.

use crate::context::Context;
use crate::state::{Fault, Phase, Reason, Stop};
use retoma_model::{ErrorKind, Failure};

/// Leaves as `terminate` does, so `finally` lists run and sagas are compensated.
pub fn stop_fiber(cx: &mut Context) -> Phase {
    cx.scratch.script_results.clear();
    let error = cx.create_error(Failure::new(ErrorKind::Interrupted, "the run was stopped before this step finished"));
    let fault = Fault { is_interruption: true, ..Fault::restore(error, cx.frame().step, cx.create_checkpoint()) };
    Phase::unwind(cx.fiber.base_depth, true, Phase::Stop(Reason::Terminate, Box::new(Stop::Error(fault))))
}
