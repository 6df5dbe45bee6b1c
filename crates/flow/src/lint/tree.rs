//! What is around a step, and what is inside it.

use super::script;
pub(super) use crate::jumps::detour_of;
use crate::{DetourId, Jump, Kind, Place, Program, Step, StepId, Target};
use std::collections::HashSet;

pub fn parent(program: &Program, step: StepId) -> Option<StepId> {
    if let Place::In(parent, _) = program.steps[step].place { Some(parent) } else { None }
}

/// The step, then those that it is written in, innermost first.
pub fn outwards(program: &Program, step: StepId) -> impl Iterator<Item = StepId> {
    std::iter::successors(Some(step), |step| parent(program, *step))
}

pub fn loop_around(program: &Program, step: StepId) -> Option<StepId> {
    outwards(program, step).find(|id| program.is_loop_body(program.steps[*id].place)).and_then(|id| parent(program, id))
}

pub fn detour_around(program: &Program, step: StepId) -> Option<DetourId> {
    let outermost = outwards(program, step).last()?;
    if let Place::Detour(detour) = program.steps[outermost].place { Some(detour) } else { None }
}

/// For each step, whether any step written inside it passes `test`.
pub fn holds_any(program: &Program, test: impl Fn(&Step) -> bool) -> Vec<bool> {
    let mut holds = vec![false; program.steps.len()];
    for (id, step) in program.steps.iter().enumerate().rev() {
        if let Place::In(parent, _) = step.place {
            holds[parent] |= holds[id] || test(step);
        }
    }
    holds
}

/// The steps that can run while a container that passes `test` is open, through calls and detours too.
pub fn running_within(program: &Program, test: impl Fn(&Step) -> bool) -> HashSet<StepId> {
    let mut pending: Vec<_> =
        program.steps.iter().filter(|step| test(step)).flat_map(|step| first_steps(program, step)).collect();
    let mut any_detour = Some((0..program.detours.len()).map(Target::Detour));
    let mut seen = HashSet::new();
    while let Some(target) = pending.pop() {
        match target {
            _ if !seen.insert(target) => {}
            Target::Detour(detour) => {
                let detour = &program.detours[detour];
                pending.extend(detour.steps.first().copied().map(Target::Step));
                pending.extend(detour_of(detour.then.jump).map(Target::Detour));
            }
            Target::Step(step) => {
                let step = &program.steps[step];
                pending.extend(first_steps(program, step).chain(step.next.map(Target::Step)));
                pending.extend(step.jumps().iter().filter_map(|written| detour_of(written.jump)).map(Target::Detour));
                pending.extend(any_detour.take_if(|_| script_may(step, "goto")).into_iter().flatten());
            }
        }
    }
    seen.into_iter().filter_map(|target| if let Target::Step(step) = target { Some(step) } else { None }).collect()
}

fn first_steps<'a>(program: &'a Program, step: &'a Step) -> impl Iterator<Item = Target> {
    let called = if let Kind::Call { flow, .. } = step.kind { Some(&program.flows[flow].steps) } else { None };
    step.lanes.iter().map(|(_, steps)| steps).chain(called).filter_map(|steps| steps.first().copied().map(Target::Step))
}

/// Whether running out of time stops the steps inside it.
pub fn has_deadline(step: &Step) -> bool {
    !step.is_work() && step.timeout.is_some() || matches!(&step.kind, Kind::Retry(retry) if retry.timeout.is_some())
}

/// Whether the flow may go on from this step anywhere but at the following one, short of an unhandled error.
pub fn may_jump(step: &Step) -> bool {
    step.jumps().iter().any(|written| !matches!(written.jump, Jump::Next | Jump::Fail))
        || script_may(step, "goto")
        || script_may(step, "terminate")
}

/// Whether the step is a script that may use a keyword or a function.
pub fn script_may(step: &Step, word: &str) -> bool {
    matches!(&step.kind, Kind::Script(script) if script::may_use(&script.source, word))
}
