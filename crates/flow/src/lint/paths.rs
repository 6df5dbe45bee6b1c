//! Where a run surely goes from each point while every step passes.
//!
//! A point has at most one successor, so the points form trees that each end in a cycle or in the unknown. Numbering
//! the trees tells at once whether one point leads to another.

use super::tree::{self, detour_of};
use crate::{DetourId, Jump, Kind, Lane, Place, Program, Step, StepId, Target};
use std::cell::OnceCell;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    Enter(StepId),
    Passed(StepId),
}

impl Point {
    pub fn step(self) -> StepId {
        let (Self::Enter(step) | Self::Passed(step)) = self;
        step
    }

    fn index(self) -> usize {
        2 * self.step() + usize::from(matches!(self, Self::Passed(_)))
    }

    fn at(index: usize) -> Self {
        if index.is_multiple_of(2) { Self::Enter(index / 2) } else { Self::Passed(index / 2) }
    }
}

pub struct Paths<'a> {
    rules: Rules<'a>,
    next: Vec<Option<usize>>,
    /// The numbers of a point and of those that lead to it. A tree starts anew at each point of a cycle.
    numbers: Vec<Range<usize>>,
    /// The point at which each path ends or joins a cycle.
    root: Vec<usize>,
    pub cycles: Vec<Vec<Point>>,
    cycle_of: Vec<Option<usize>>,
}

impl<'a> Paths<'a> {
    pub fn new(program: &'a Program) -> Self {
        let (rules, count) = (Rules::new(program), 2 * program.steps.len());
        let next: Vec<_> = (0..count).map(|at| rules.after(Point::at(at))?.point().map(Point::index)).collect();

        // Peeling the leaves off, again and again, leaves only the cycles.
        let (mut ways_in, mut sizes) = (vec![0; count], vec![1; count]);
        next.iter().flatten().for_each(|to| ways_in[*to] += 1);
        let (mut leaves, mut peeled) = (Vec::from_iter((0..count).filter(|at| ways_in[*at] == 0)), Vec::new());
        while let Some(leaf) = leaves.pop() {
            let Some(to) = next[leaf] else { continue };
            peeled.push((leaf, to));
            sizes[to] += sizes[leaf];
            ways_in[to] -= 1;
            leaves.extend((ways_in[to] == 0).then_some(to));
        }

        // Each point takes the first number of its range, and shares the others out among its branches.
        let (mut numbers, mut root, mut taken) = (vec![0..0; count], Vec::from_iter(0..count), vec![1; count]);
        let mut free = 0;
        for at in (0..count).filter(|at| next[*at].is_none() || ways_in[*at] > 0) {
            numbers[at] = free..free + sizes[at];
            free += sizes[at];
        }
        for (leaf, to) in peeled.into_iter().rev() {
            let first = numbers[to].start + taken[to];
            taken[to] += sizes[leaf];
            (numbers[leaf], root[leaf]) = (first..first + sizes[leaf], root[to]);
        }

        let (mut cycles, mut cycle_of) = (Vec::new(), vec![None; count]);
        for start in (0..count).filter(|at| ways_in[*at] > 0) {
            if cycle_of[start].is_none() {
                let cycle =
                    Vec::from_iter(std::iter::successors(Some(start), |at| next[*at].filter(|to| *to != start)));
                cycle.iter().for_each(|at| cycle_of[*at] = Some(cycles.len()));
                cycles.push(cycle.into_iter().map(Point::at).collect());
            }
        }
        Self { rules, next, numbers, root, cycles, cycle_of }
    }

    /// Whether the path from `from` comes to `to` before it goes round any cycle.
    pub fn leads(&self, from: Point, to: Point) -> bool {
        self.numbers[to.index()].contains(&self.numbers[from.index()].start)
    }

    /// The cycle that the path from a point ends in.
    pub fn cycle_after(&self, from: Point) -> Option<usize> {
        self.cycle_of[self.root[from.index()]]
    }

    pub fn is_on_cycle(&self, point: Point) -> bool {
        self.cycle_of[point.index()].is_some()
    }

    pub fn from(&self, point: Point) -> impl Iterator<Item = Point> {
        std::iter::successors(Some(point.index()), |at| self.next[*at]).map(Point::at)
    }

    /// The jump itself, or the one by which its detour is surely left.
    pub fn past_detours(&self, jump: Jump) -> Option<Jump> {
        self.rules.past_detours(jump)
    }

    /// Where a jump of the step's policy lands.
    pub fn landing(&self, step: StepId, jump: Jump) -> Option<Point> {
        let in_detour = tree::detour_around(self.rules.program, step).is_some();
        match if in_detour { jump } else { self.past_detours(jump)? } {
            Jump::Next => Some(Point::Passed(step)),
            _ => self.rules.jump(step, jump)?.point(),
        }
    }

    /// Whether a jump of the step's policy surely leads to another run of the step.
    pub fn comes_back(&self, step: StepId, jump: Jump) -> bool {
        let is_same_work = matches!(self.past_detours(jump), Some(Jump::Goto(_) | Jump::Retry));
        is_same_work
            && self.rules.program.steps[step].condition.is_none()
            && self.landing(step, jump).is_some_and(|landing| self.leads(landing, Point::Enter(step)))
    }
}

#[derive(Clone, Copy)]
enum Way {
    To(Point),
    /// Out of a detour, by a jump that is judged from the origin.
    Out(Jump),
}

impl Way {
    fn point(self) -> Option<Point> {
        if let Self::To(point) = self { Some(point) } else { None }
    }
}

/// The successor of a point. `None` is the end of the flow, or a choice.
struct Rules<'a> {
    program: &'a Program,
    /// Whether a step, or one inside it, may choose to leave the written order.
    chooses: Vec<bool>,
    detour_exits: Vec<OnceCell<Option<Jump>>>,
}

impl<'a> Rules<'a> {
    fn new(program: &'a Program) -> Self {
        let strays = |step: &Step| tree::may_jump(step) || judges(step);
        let calls_stray: Vec<_> = (program.flows.iter())
            .map(|flow| program.steps[flow.all.clone()].iter().any(|step| strays(step) || &*step.kind_name == "call"))
            .collect();
        let judges = |step: &Step| judges(step) || matches!(step.kind, Kind::Call { flow, .. } if calls_stray[flow]);
        let inside = tree::holds_any(program, |step| tree::may_jump(step) || judges(step));
        let chooses = program.steps.iter().zip(inside).map(|(step, inside)| inside || judges(step)).collect();
        Self { program, chooses, detour_exits: vec![OnceCell::new(); program.detours.len()] }
    }

    fn after(&self, point: Point) -> Option<Way> {
        let (id, step) = (point.step(), &self.program.steps[point.step()]);
        let way = match (point, &step.kind) {
            (Point::Passed(_), _) => self.jump(id, step.then.map_or(Jump::Next, |then| then.jump))?,
            _ if step.condition.is_some() && step.then.is_some() => return None,
            (_, Kind::Block | Kind::ForEach(_)) if step.condition.is_none() && step.lanes.len() == 1 => {
                Way::To(step.lanes[0].1.first().map_or(Point::Passed(id), |first| Point::Enter(*first)))
            }
            _ if self.chooses[id] => return None,
            (_, Kind::While { when, max: 0 })
                if step.condition.is_none() && when.literal().is_some_and(|when| **when == true) =>
            {
                Way::To(point)
            }
            _ => Way::To(Point::Passed(id)),
        };
        // A loop may have no lap, so a jump out of one is a choice.
        let stays_in = |lap: StepId| {
            way.point()
                .is_some_and(|to| to == Point::Passed(lap) || self.program.steps[lap].inside.contains(&to.step()))
        };
        tree::loop_around(self.program, id).is_none_or(stays_in).then_some(way)
    }

    fn jump(&self, from: StepId, jump: Jump) -> Option<Way> {
        let (program, step) = (self.program, &self.program.steps[from]);
        match (jump, tree::detour_around(program, from)) {
            (Jump::Next, _) => step.next.map(|next| Way::To(Point::Enter(next))).or_else(|| self.list_end(step.place)),
            (Jump::NextItem | Jump::Break, _) if let Some(lap) = tree::loop_around(program, from) => {
                let ends = jump == Jump::Break || matches!(program.steps[lap].kind, Kind::ForEach(_));
                ends.then_some(Way::To(Point::Passed(lap)))
            }
            (_, Some(detour)) => Some(self.in_detour(detour, jump)),
            (Jump::Goto(Target::Step(target)), None) => Some(Way::To(Point::Enter(target))),
            (Jump::Goto(Target::Detour(_)), None) => self.jump(from, self.past_detours(jump)?),
            (Jump::Retry, None) => Some(Way::To(Point::Enter(from))),
            _ => None,
        }
    }

    fn in_detour(&self, detour: DetourId, jump: Jump) -> Way {
        match jump {
            Jump::Goto(Target::Step(to)) if self.program.detours[detour].all.contains(&to) => Way::To(Point::Enter(to)),
            _ => Way::Out(jump),
        }
    }

    fn list_end(&self, place: Place) -> Option<Way> {
        let (owner, lane) = match place {
            Place::Top => return None,
            Place::Detour(detour) => return Some(self.in_detour(detour, self.program.detours[detour].then.jump)),
            Place::In(owner, lane) => (owner, lane),
        };
        let step = &self.program.steps[owner];
        match (&step.kind, lane) {
            (Kind::Decision(routes), Lane::Route(route)) if let Some(then) = routes[route].then => {
                self.jump(owner, then.jump)
            }
            (Kind::Decision(_), Lane::Route(_)) => Some(Way::To(Point::Passed(owner))),
            (Kind::Block | Kind::ForEach(_), _) if step.lanes.len() == 1 => Some(Way::To(Point::Passed(owner))),
            _ => None,
        }
    }

    fn past_detours(&self, jump: Jump) -> Option<Jump> {
        let Some(id) = detour_of(jump) else { return Some(jump) };
        *self.detour_exits[id].get_or_init(|| {
            let detour = &self.program.detours[id];
            let start = detour.steps.first().map_or(Way::Out(detour.then.jump), |first| Way::To(Point::Enter(*first)));
            let ways = std::iter::successors(Some(start), |way| self.after(way.point()?));
            // A path with more points than the detour has is going round.
            match ways.take(2 * detour.all.len() + 1).last()? {
                Way::Out(exit) => self.past_detours(exit),
                Way::To(_) => None,
            }
        })
    }
}

/// Whether the step itself decides to jump or to fail.
fn judges(step: &Step) -> bool {
    match &step.kind {
        Kind::Throw { .. } | Kind::Ask(_) => true,
        Kind::Signal(_) => step.timeout.is_some(),
        Kind::Decision(routes) => routes.iter().any(|route| route.then.is_some()),
        Kind::Work(work) => work.rules.fail_if.is_some(),
        _ => ["goto", "terminate", "throw"].iter().any(|word| tree::script_may(step, word)),
    }
}
