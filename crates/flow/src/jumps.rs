//! Which jumps are allowed from where. The same rules judge written jumps before a run and scripts' jumps during it.

use crate::{DetourId, Diagnostic, Jump, Kind, Lane, Place, Program, Step, StepId, Target, Written};
use std::collections::BTreeSet;

impl Program {
    /// Why `jump` cannot be taken from inside `open`, the lists around it, outermost first.
    /// In a detour, those are the lists around its origin, the detour, and then those inside it.
    pub fn jump_problem(&self, open: &[Place], jump: Jump) -> Option<String> {
        let detour = open.iter().position(|place| matches!(place, Place::Detour(_)));
        let staying = match jump {
            Jump::Next | Jump::Fail => return None,
            Jump::Finish | Jump::Terminate => 0,
            Jump::Retry => match detour {
                Some(detour) => detour,
                None => return Some("`retry` is a jump only in a detour".into()),
            },
            Jump::NextItem | Jump::Break => match open.iter().rposition(|place| self.is_loop_body(*place)) {
                Some(lap) => lap + usize::from(jump == Jump::NextItem),
                None => {
                    return Some(format!(
                        "`{}` needs a loop around it",
                        if jump == Jump::Break { "break" } else { "next_item" }
                    ));
                }
            },
            Jump::Goto(Target::Detour(_)) => {
                let sealed = open.iter().find_map(|place| sealed_name(*place));
                let left =
                    detour.and_then(|detour| open[detour..].iter().find_map(|place| self.describe_concurrent(*place)));
                return sealed
                    .map(|name| format!("`{name}`"))
                    .or(left.map(String::from))
                    .map(|what| format!("no jump may leave {what}"));
            }
            Jump::Goto(Target::Step(target)) => {
                let around = self.places_around(target);
                if let Some(closed) = around.iter().find(|place| !open.contains(place) && !self.can_be_entered(**place))
                {
                    let (target, closed) = (&self.steps[target].name, self.describe(*closed));
                    return Some(format!("`{target}` is inside {closed}, which a jump cannot enter"));
                }
                open.iter().rposition(|place| around.contains(place)).map_or(0, |shared| shared + 1)
            }
        };
        open[staying..].iter().find_map(|place| match sealed_name(*place) {
            Some(name) => Some(format!("no jump may leave `{name}`")),
            None => self
                .describe_concurrent(*place)
                .filter(|_| jump != Jump::Terminate)
                .map(|what| format!("no jump may leave {what}")),
        })
    }

    pub fn is_loop_body(&self, place: Place) -> bool {
        matches!(place, Place::In(step, Lane::Body) if self.steps[step].is_loop())
    }

    fn is_concurrent_loop(&self, place: Place) -> bool {
        matches!(place, Place::In(step, Lane::Body) if self.steps[step].is_concurrent())
    }

    /// Names a list that runs on a fiber of its own.
    fn describe_concurrent(&self, place: Place) -> Option<&'static str> {
        match place {
            Place::In(_, Lane::Branch(_)) => Some("a branch of `parallel`"),
            _ => self.is_concurrent_loop(place).then_some("a loop that has `concurrency`"),
        }
    }

    fn can_be_entered(&self, place: Place) -> bool {
        matches!(place, Place::In(step, Lane::Body | Lane::Route(_)) if matches!(self.steps[step].kind, Kind::Block | Kind::Decision(_)))
    }

    fn describe(&self, place: Place) -> String {
        match place {
            Place::Top => "the flow".into(),
            Place::Detour(detour) => format!("the detour `{}`", self.detours[detour].name),
            Place::In(step, _) => {
                let step = &self.steps[step];
                format!("the `{}` of `{}`", sealed_name(place).unwrap_or(&step.kind_name), step.name)
            }
        }
    }

    /// Every jump in a detour with the lists around it, from the detour inwards.
    fn jumps_in(&self, id: DetourId) -> Vec<(Vec<Place>, Written)> {
        let detour = &self.detours[id];
        let of_step =
            |step: StepId| self.steps[step].jumps().into_iter().map(move |jump| (self.places_around(step), jump));
        detour.all.clone().flat_map(of_step).chain([(vec![Place::Detour(id)], detour.then)]).collect()
    }

    /// The detours that can run after a jump to `start`, through hand-overs. It holds `start` only if that is a cycle.
    pub fn detours_after(&self, start: DetourId) -> BTreeSet<DetourId> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(detour) = pending.pop() {
            pending.extend(self.hand_overs(detour).into_iter().filter(|next| found.insert(*next)));
        }
        found
    }

    fn hand_overs(&self, detour: DetourId) -> Vec<DetourId> {
        self.jumps_in(detour).into_iter().filter_map(|(_, written)| detour_of(written.jump)).collect()
    }

    /// A detour of each cycle of hand-overs. Each hand-over is followed once.
    fn detours_in_cycles(&self) -> BTreeSet<DetourId> {
        let mut untried: Vec<_> = (0..self.detours.len()).map(|detour| self.hand_overs(detour)).collect();
        let (mut on_path, mut found) = (vec![false; untried.len()], BTreeSet::new());
        for start in 0..untried.len() {
            let mut path = vec![start];
            while let Some(&detour) = path.last() {
                on_path[detour] = true;
                match untried[detour].pop() {
                    Some(next) if on_path[next] => _ = found.insert(next),
                    Some(next) => path.push(next),
                    None => {
                        on_path[detour] = false;
                        path.pop();
                    }
                }
            }
        }
        found
    }
}

fn sealed_name(place: Place) -> Option<&'static str> {
    match place {
        Place::In(_, Lane::Verify) => Some("verify"),
        Place::In(_, Lane::Finally) => Some("finally"),
        Place::In(_, Lane::Compensate) => Some("compensate"),
        _ => None,
    }
}

pub(crate) fn detour_of(jump: Jump) -> Option<DetourId> {
    if let Jump::Goto(Target::Detour(detour)) = jump { Some(detour) } else { None }
}

/// Judges every written jump, and those in detours once for each origin.
pub(crate) fn check(program: &Program, problems: &mut Vec<Diagnostic>) {
    for detour in program.detours_in_cycles().into_iter().map(|id| &program.detours[id]) {
        let problem = Diagnostic::error(detour.span, format!("the detour `{}` can reach itself", detour.name));
        problems.push(problem.help("to repeat inside a detour, use a policy or a `retry` block".to_owned()));
    }
    let mut judged = std::collections::HashSet::new();
    for (id, step) in program.steps.iter().enumerate() {
        let open = program.places_around(id);
        check_branch_pages(program, step, problems);
        check_called_endings(program, &open, id, problems);
        if matches!(open.first(), Some(Place::Detour(_))) {
            continue;
        }
        for written in step.jumps() {
            if let Some(text) = program.jump_problem(&open, written.jump) {
                let problem = Diagnostic::error(written.span, text);
                let is_default = !(step.span.start..=step.span.end).contains(&written.span.start);
                problems.push(if is_default {
                    problem.related(step.head, "the default applies to this step")
                } else {
                    problem
                });
                continue;
            }
            let mut pending = Vec::from_iter(detour_of(written.jump));
            while let Some(detour) = pending.pop() {
                if !judged.insert((detour, step.place)) {
                    continue;
                }
                pending.extend(program.hand_overs(detour));
                for (inside, inner) in program.jumps_in(detour) {
                    let text = program.jump_problem(&[&open[..], &inside].concat(), inner.jump);
                    problems.extend(text.map(|text| {
                        Diagnostic::error(inner.span, text).related(step.head, "when entered from this step")
                    }));
                }
            }
        }
    }
}

/// A step, and all those of the flows that it calls.
fn with_called_steps(program: &Program, step: StepId) -> impl Iterator<Item = &Step> {
    let (mut pending, mut called) = (vec![step], BTreeSet::new());
    std::iter::from_fn(move || {
        let step = &program.steps[pending.pop()?];
        if let Kind::Call { flow, .. } = step.kind
            && called.insert(flow)
        {
            pending.extend(program.flows[flow].all.clone());
        }
        Some(step)
    })
}

impl Program {
    /// Whether a step inside this one, or in a flow that those call, acts on the page.
    pub fn holds_page_steps(&self, container: &Step) -> bool {
        container.inside.clone().any(|inner| with_called_steps(self, inner).any(Step::uses_page))
    }
}

/// Branches share one page.
fn check_branch_pages(program: &Program, parallel: &Step, problems: &mut Vec<Diagnostic>) {
    let mut users = (0..parallel.get_branch_names().len()).filter_map(|index| {
        let mut steps = program.get_lane_range(parallel, Lane::Branch(index));
        steps.find_map(|step| with_called_steps(program, step).find(|step| step.uses_page()))
    });
    if let Some((first, second)) = users.next().zip(users.next()) {
        let problem = Diagnostic::error(second.head, "only one branch of a `parallel` can use the browser");
        problems.push(problem.related(first.head, "another branch uses it here"));
    }
}

/// A `terminate` in a called flow leaves the lists around the call too.
fn check_called_endings(program: &Program, open: &[Place], call: StepId, problems: &mut Vec<Diagnostic>) {
    let Some(text) = program.jump_problem(open, Jump::Terminate) else { return };
    for step in with_called_steps(program, call).skip(1) {
        let of_detour = if let Place::Detour(detour) = step.place { Some(program.detours[detour].then) } else { None };
        let of_last_step = of_detour.filter(|_| step.next.is_none());
        let endings = step.jumps().into_iter().chain(of_last_step).filter(|written| written.jump == Jump::Terminate);
        problems.extend(endings.map(|written| {
            Diagnostic::error(written.span, text.clone())
                .related(program.steps[call].head, "when called from this step")
        }));
    }
}
