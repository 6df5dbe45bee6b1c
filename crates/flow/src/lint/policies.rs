//! Error policies whose fields do not add up.

use super::nodes::{Nodes, field};
use super::paths::{Paths, Point};
use super::{Warnings, tree, warning};
use crate::yaml::Node;
use crate::{Diagnostic, Jump, Kind, Pause, Policy, Program, Reaction, Span, StepId, Target};

pub fn check(program: &Program, nodes: &Nodes, paths: &Paths, warnings: &mut Warnings) {
    let limits = program.settings.limits;
    let has_limiter = [limits.actions, limits.exceptions, limits.timeout].iter().flatten().any(|limit| *limit > 0);
    let timed = tree::running_within(program, tree::has_deadline);
    let has_page = program.uses_page();
    for (id, step) in program.steps.iter().enumerate() {
        let Some((policy, node)) = step.policy.as_deref().zip(nodes.policy(step)) else { continue };
        let subject = Subject { program, paths, id, policy, node };
        let found = [
            subject.unused_interval(),
            subject.unbounded_repeat().filter(|_| !has_limiter && !timed.contains(&id)),
            subject.default_limit_stops_batch(),
            subject.page_action().filter(|_| !has_page),
        ];
        for found in found.into_iter().flatten() {
            warnings.add(&[id], found.related(step.head, "the policy of this step"));
        }
    }
}

/// Judges the `interval` and `backoff` in `node`. `obstacle` is the field that rules out any wait, and how it does.
pub fn unused_interval(node: &Node, pause: Pause, obstacle: Option<(Span, &str)>) -> Option<Diagnostic> {
    const CODE: &str = "unused_interval";
    if pause.interval == 0 {
        let text = "`backoff` has no effect, since the interval that it multiplies is 0";
        return Some(warning(CODE, field(node, "backoff")?, text, "set `interval` to the first wait, such as `1s`"));
    }
    let (key, span) = ["interval", "backoff"].into_iter().find_map(|key| Some((key, field(node, key)?)))?;
    let (cause, why) = obstacle?;
    let help = format!("remove `{key}`; to pause where nothing is repeated, use a `wait` step");
    Some(warning(CODE, span, format!("this `{key}` is never used"), help).related(cause, why))
}

struct Subject<'a> {
    program: &'a Program,
    paths: &'a Paths<'a>,
    id: StepId,
    policy: &'a Policy,
    node: &'a Node,
}

impl Subject<'_> {
    fn unused_interval(&self) -> Option<Diagnostic> {
        let obstacle = match self.policy.each {
            Reaction::Jump(each) => Some((each.span, "a jump never waits")),
            _ if self.policy.limit == 1 => {
                field(self.node, "limit").map(|span| (span, "the first error reaches the limit"))
            }
            _ => None,
        };
        unused_interval(self.node, self.policy.pause, obstacle)
    }

    fn unbounded_repeat(&self) -> Option<Diagnostic> {
        let repeats = match self.policy.each {
            Reaction::Jump(each) => self.paths.comes_back(self.id, each.jump),
            Reaction::Repeat | Reaction::Page(_) => true,
        };
        if self.policy.limit != 0 || self.policy.fatal_if.is_some() || !repeats {
            return None;
        }
        Some(warning(
            "unbounded_repeat",
            field(self.node, "limit")?,
            format!("nothing bounds the repeats of `{}` while it keeps failing", self.program.steps[self.id].name),
            "set a `limit` or a `fatal_if`, a `timeout` on a block around it, or the flow's `limits`",
        ))
    }

    fn default_limit_stops_batch(&self) -> Option<Diagnostic> {
        let Self { program, paths, id, policy, node } = *self;
        let Reaction::Jump(each) = policy.each else { return None };
        let lap = tree::loop_around(program, id)?;
        let Kind::ForEach(batch) = &program.steps[lap].kind else { return None };
        let is_short = batch.source.written.as_array().is_some_and(|items| items.len() < Policy::LIMIT as usize);
        let moves_on = match paths.past_detours(each.jump)? {
            Jump::Next | Jump::NextItem => true,
            Jump::Goto(Target::Step(to)) if program.steps[lap].inside.contains(&to) => {
                paths.leads(Point::Enter(to), Point::Passed(lap)) && !paths.leads(Point::Enter(to), Point::Enter(id))
            }
            _ => false,
        };
        let stops = match paths.past_detours(policy.at_limit.jump)? {
            Jump::Fail => {
                let mut around = tree::outwards(program, id).skip(1).map(|outer| &program.steps[outer]);
                !batch.keep_going && around.all(|outer| outer.policy.is_none() && !matches!(outer.kind, Kind::Retry(_)))
            }
            jump => matches!(jump, Jump::Terminate | Jump::Finish | Jump::Break),
        };
        if node.get("limit").is_some() || policy.reset_on_success || is_short || !moves_on || !stops {
            return None;
        }
        let found = warning(
            "default_limit_stops_batch",
            each.span,
            "this moves past a bad item, but the default `limit` of 3 stops the batch at the third",
            "write the `limit` that you mean; `limit: 0` moves past any number of bad items",
        );
        Some(found.related(program.steps[lap].head, "errors add up over all the items of this loop"))
    }

    fn page_action(&self) -> Option<Diagnostic> {
        let Reaction::Page(_) = self.policy.each else { return None };
        Some(warning(
            "page_action_without_page",
            field(self.node, "each")?,
            "this page action is always skipped, since the flow has no `browser` step",
            "to repeat the step without it, remove `mode` and `each`",
        ))
    }
}
