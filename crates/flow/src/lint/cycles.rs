//! Cycles that only a limiter ends.

use super::paths::{Paths, Point};
use super::tree::{self, detour_of};
use super::{Warnings, warning};
use crate::{Diagnostic, Jump, Kind, Program, Reaction, Step, StepId, Target};

const CODE: &str = "endless_cycle";
const MOST_NAMED: usize = 8;

pub fn check(program: &Program, paths: &Paths, warnings: &mut Warnings) {
    let handles_errors = |step: &Step| match &step.kind {
        Kind::Retry(_) => true,
        Kind::ForEach(each) if each.keep_going => true,
        _ => step.policy.is_some() || tree::has_deadline(step),
    };
    let guarded = tree::running_within(program, handles_errors);
    for (number, cycle) in paths.cycles.iter().enumerate() {
        let steps: Vec<_> = cycle.iter().map(|point| point.step()).collect();
        let leaves = |id: StepId, jump| {
            jump != Jump::Fail && paths.landing(id, jump).and_then(|to| paths.cycle_after(to)) != Some(number)
        };
        let is_exit = |id: &StepId| {
            let step = &program.steps[*id];
            let mut on_error = step.policy.iter().flat_map(|policy| policy.jumps());
            guarded.contains(id) || tree::has_deadline(step) || on_error.any(|written| leaves(*id, written.jump))
        };
        if !steps.iter().any(is_exit) {
            warnings.add(&steps, passing_cycle(program, cycle));
        }
    }
    let timed = tree::running_within(program, tree::has_deadline);
    for id in (0..program.steps.len()).filter(|id| !timed.contains(id) && !paths.is_on_cycle(Point::Enter(*id))) {
        if let Some((about, found)) = failing_cycle(program, paths, id) {
            warnings.add(&about, found);
        }
    }
}

/// A cycle that goes on while its steps pass.
fn passing_cycle(program: &Program, cycle: &[Point]) -> Diagnostic {
    let last = &program.steps[cycle.iter().map(|point| point.step()).max().unwrap_or_default()];
    let route = Vec::from_iter(cycle.iter().filter_map(|point| entered(*point)).take(MOST_NAMED + 1));
    let first = route.first().copied().unwrap_or(Target::Step(cycle[0].step()));
    let found = warning(
        CODE,
        last.then.map_or(last.head, |then| then.span),
        format!("this cycle has no exit: {}", describe(program, &route, first)),
        "leave it under a condition, with `if` or a `decision`, or use a `while` that has a `max`",
    );
    with_route(program, found, &route)
}

/// A cycle that goes on while one step fails, and the steps in it.
fn failing_cycle(program: &Program, paths: &Paths, id: StepId) -> Option<(Vec<StepId>, Diagnostic)> {
    let step = &program.steps[id];
    let policy = step.policy.as_ref()?;
    let at_limit = policy.at_limit;
    let is_condition = matches!(step.kind, Kind::Throw { unless: Some(_), .. } | Kind::Decision(_));
    let reaches_limit = match &policy.each {
        _ if policy.limit == 1 || policy.fatal_if.is_some() => true,
        Reaction::Jump(each) => policy.limit != 0 && paths.comes_back(id, each.jump),
        Reaction::Repeat | Reaction::Page(_) => policy.limit != 0,
    };
    if is_condition || !reaches_limit || !paths.comes_back(id, at_limit.jump) {
        return None;
    }
    let way_back = paths.from(paths.landing(id, at_limit.jump)?).take_while(|point| *point != Point::Enter(id));
    let detour = detour_of(at_limit.jump).map(Target::Detour);
    let route = [Target::Step(id)].into_iter().chain(detour).chain(way_back.filter_map(entered));
    let route = Vec::from_iter(route.take(MOST_NAMED + 1));
    let found = warning(
        CODE,
        at_limit.span,
        format!("while `{}` keeps failing, this cycle has no exit: {}", step.name, describe(program, &route, route[0])),
        "come back from `each` in `mode: total`, which `limit` counts, and let `at_limit` end the run or move on",
    );
    let about = route.iter().filter_map(|target| if let Target::Step(step) = target { Some(*step) } else { None });
    Some((about.collect(), with_route(program, found, &route)))
}

fn entered(point: Point) -> Option<Target> {
    if let Point::Enter(step) = point { Some(Target::Step(step)) } else { None }
}

fn describe(program: &Program, route: &[Target], first: Target) -> String {
    let name = |target: &Target| format!("`{}`", program.target_name(*target));
    let more = (route.len() > MOST_NAMED).then(|| "…".to_owned());
    Vec::from_iter(route.iter().take(MOST_NAMED).map(name).chain(more).chain([name(&first)])).join(" → ")
}

fn with_route(program: &Program, found: Diagnostic, route: &[Target]) -> Diagnostic {
    route.iter().take(MOST_NAMED).fold(found, |found, target| match *target {
        Target::Step(step) => found.related(program.steps[step].head, "in the cycle"),
        Target::Detour(detour) => found.related(program.detours[detour].then.span, "the detour always ends with this"),
    })
}
