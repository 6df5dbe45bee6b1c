//! A write that its saga cannot undo, although a later step may fail.

use super::{STANDING_EFFECT, Warnings, warning};
use crate::{Kind, Lane, Place, Program, StepId};

pub fn check(program: &Program, warnings: &mut Warnings) {
    for id in (0..program.steps.len()).filter(|id| program.steps[*id].is_write()) {
        if let Some(holders) = find_uncompensated_holders(program, id) {
            let text = "if a later step of the saga fails, nothing undoes this write";
            let help = "give it `compensate`, or move it to the end of the saga";
            warnings.add(&holders, warning(STANDING_EFFECT, program.steps[id].head, text, help));
        }
    }
}

/// The step and those around it up to its saga, if none has a compensation and other work follows them.
fn find_uncompensated_holders(program: &Program, id: StepId) -> Option<Vec<StepId>> {
    let mut holders = vec![id];
    loop {
        let inner = *holders.last()?;
        let Place::In(outer, lane) = program.steps[inner].place else { return None };
        let is_undone = program.steps[inner].compensation.is_some() || matches!(lane, Lane::Compensate | Lane::Verify);
        if is_undone || program.steps[outer].is_writing_block() {
            return None;
        }
        holders.push(outer);
        if matches!(program.steps[outer].kind, Kind::Saga) {
            let mut later = program.steps[outer].lane(lane)?.iter().filter(|other| **other > inner);
            return later
                .any(|other| program.steps[*other].is_work() || program.steps[*other].awaits_outside())
                .then_some(holders);
        }
    }
}
