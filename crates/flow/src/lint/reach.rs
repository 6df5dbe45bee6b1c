//! Steps and detours that no run can come to. Any step may fail here, and any condition may go either way.

use super::tree::{self, detour_of};
use super::{Warnings, script, warning};
use crate::{DetourId, Diagnostic, Jump, Kind, Lane, Place, Program, Step, StepId, Target};
use std::collections::HashSet;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Event {
    Enter(StepId),
    /// The step is in progress, which a container also is after a `goto` into it.
    Open(StepId),
    Passed(StepId),
    ListEnd(Place),
    Detour(DetourId),
    /// A script of this flow computes the id that it goes to.
    AnyTarget(usize),
}

pub fn check(program: &Program, warnings: &mut Warnings) {
    let seen = Search::run(program);
    let is_open = |step: StepId| seen.contains(&Event::Open(step));
    let mut lists = Vec::from_iter(program.flows.iter().map(|flow| &flow.steps));
    for (id, detour) in program.detours.iter().enumerate() {
        if seen.contains(&Event::Detour(id)) {
            lists.push(&detour.steps);
        } else {
            let text = format!("nothing that can run jumps to the detour `{}`", detour.name);
            let help = format!("jump to it, as with `at_limit: {{goto: {}}}`, or remove it", detour.name);
            warnings.add(&detour.steps, warning("unreachable_detour", detour.span, text, help));
        }
    }
    let open = program.steps.iter().enumerate().filter(|(id, _)| is_open(*id));
    lists.extend(open.flat_map(|(_, step)| step.lanes.iter().map(|(_, steps)| steps)));
    for list in lists {
        let mut before = None;
        for run in list.chunk_by(|a, b| is_open(*a) == is_open(*b)) {
            if !is_open(run[0]) {
                warnings.add(&run[..1], unreachable(program, run, before));
            }
            before = run.last().map(|step| &program.steps[*step]);
        }
    }
}

fn unreachable(program: &Program, run: &[StepId], before: Option<&Step>) -> Diagnostic {
    let first = &program.steps[run[0]];
    let text = match run.len() - 1 {
        0 => format!("`{}` can never run", first.name),
        1 => format!("`{}` and the step after it can never run", first.name),
        more => format!("`{}` and the {more} steps after it can never run", first.name),
    };
    let found = warning("unreachable_step", first.head, text, "remove it, or lead to it with a `goto` or a condition");
    match (before, first.place) {
        (Some(before), _) => {
            found.related(before.then.map_or(before.head, |then| then.span), "the flow never goes on to the next step")
        }
        (None, Place::In(owner, Lane::Route(_))) => found
            .related(program.steps[owner].head, "no run starts this route; one without `when` hides those below it"),
        (None, Place::In(owner, _)) => {
            found.related(program.steps[owner].head, "only a `goto` enters this, further down")
        }
        (None, _) => found,
    }
}

struct Search<'a> {
    program: &'a Program,
    /// Whether a detour may go on after its origin.
    returns: Vec<bool>,
    pending: Vec<Event>,
}

impl<'a> Search<'a> {
    fn run(program: &'a Program) -> HashSet<Event> {
        let hands_over = |step: &Step| {
            tree::script_may(step, "goto") || step.jumps().iter().any(|written| detour_of(written.jump).is_some())
        };
        let returns = program.detours.iter().map(|detour| {
            matches!(detour.then.jump, Jump::Next | Jump::Goto(Target::Detour(_)))
                || program.steps[detour.all.clone()].iter().any(hands_over)
        });
        let pending = program.flows.iter().filter_map(|flow| flow.steps.first().copied().map(Event::Enter)).collect();
        let (mut search, mut seen) = (Self { program, returns: returns.collect(), pending }, HashSet::new());
        while let Some(event) = search.pending.pop() {
            if seen.insert(event) {
                search.follow(event);
            }
        }
        seen
    }

    fn follow(&mut self, event: Event) {
        let program = self.program;
        match event {
            Event::Enter(id) => self.enter(id),
            Event::Open(id) => self.open(id),
            Event::Passed(id) => self.jump(id, program.steps[id].then.map_or(Jump::Next, |then| then.jump)),
            Event::Detour(id) => self.start(&program.detours[id].steps, Place::Detour(id)),
            Event::AnyTarget(flow) => program.flows[flow].targets.values().for_each(|target| self.go_to(*target)),
            Event::ListEnd(Place::Detour(id)) if let Jump::Goto(target) = program.detours[id].then.jump => {
                self.go_to(target)
            }
            Event::ListEnd(Place::In(id, lane)) => match (&program.steps[id].kind, lane) {
                (Kind::Decision(routes), Lane::Route(route)) if let Some(then) = routes[route].then => {
                    self.jump(id, then.jump)
                }
                (_, Lane::Finally | Lane::Compensate) => {}
                _ => self.pending.push(Event::Passed(id)),
            },
            Event::ListEnd(_) => {}
        }
    }

    fn enter(&mut self, id: StepId) {
        let step = &self.program.steps[id];
        self.pending.push(Event::Open(id));
        if step.condition.is_some() {
            self.jump(id, Jump::Next);
        }
        let (lanes, may_pass_at_once) = match &step.kind {
            Kind::Decision(routes) => match routes.iter().position(|route| route.when.is_none()) {
                Some(last) => (&step.lanes[..=last], false),
                None => (&step.lanes[..], true),
            },
            Kind::Block | Kind::Saga | Kind::Throw { unless: None, .. } => (&step.lanes[..], false),
            _ => (&step.lanes[..], true),
        };
        lanes.iter().for_each(|(lane, steps)| self.start(steps, Place::In(id, *lane)));
        self.pending.extend(may_pass_at_once.then_some(Event::Passed(id)));
        let Kind::Script(script) = &step.kind else { return };
        match script::goto_targets(&script.source) {
            Some(names) => {
                let targets = &self.program.flows[step.span.file].targets;
                for target in names.iter().filter_map(|name| targets.get(*name)) {
                    self.jump(id, Jump::Goto(*target));
                }
            }
            None => {
                self.pending.push(Event::AnyTarget(step.span.file));
                self.jump(id, Jump::Next);
            }
        }
    }

    fn open(&mut self, id: StepId) {
        let step = &self.program.steps[id];
        self.pending.extend(tree::parent(self.program, id).map(Event::Open));
        for (lane, steps) in
            step.lanes.iter().filter(|(lane, _)| matches!(lane, Lane::Verify | Lane::Finally | Lane::Compensate))
        {
            self.start(steps, Place::In(id, *lane));
        }
        let Some(policy) = &step.policy else { return };
        self.pending.push(Event::Enter(id));
        for jump in policy.jumps().map(|written| written.jump) {
            if jump == Jump::Next || detour_of(jump).is_some_and(|detour| self.returns[detour]) {
                self.pending.push(Event::Passed(id));
                // A decision then takes the `then` of the route that failed.
                self.pending.extend(step.lanes.iter().map(|(lane, _)| Event::ListEnd(Place::In(id, *lane))));
            }
            if let Jump::Goto(target) = jump {
                self.go_to(target);
            }
        }
    }

    /// A loop can always pass, so `break` and `next_item` lead to nothing new.
    fn jump(&mut self, from: StepId, jump: Jump) {
        let step = &self.program.steps[from];
        if let Jump::Goto(target) = jump {
            self.go_to(target);
        }
        if jump == Jump::Next || detour_of(jump).is_some_and(|detour| self.returns[detour]) {
            self.pending.push(step.next.map_or(Event::ListEnd(step.place), Event::Enter));
        }
        // The detour may end with `retry`.
        self.pending.extend(detour_of(jump).map(|_| Event::Enter(from)));
    }

    fn go_to(&mut self, target: Target) {
        self.pending.push(match target {
            Target::Step(step) => Event::Enter(step),
            Target::Detour(detour) => Event::Detour(detour),
        });
    }

    fn start(&mut self, steps: &[StepId], place: Place) {
        self.pending.push(steps.first().map_or(Event::ListEnd(place), |first| Event::Enter(*first)));
    }
}
