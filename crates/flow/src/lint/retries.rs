//! Retry blocks whose attempts cannot do their job.

use super::messages::{builds_no_success, first_need, keeps_message};
use super::nodes::{Nodes, field};
use super::{Warnings, policies, tree, warning};
use crate::yaml::Node;
use crate::{DEFAULT_ACTION_BUDGET, Diagnostic, Kind, Lane, Program, Retry, Step, StepId, text_of};
use retoma_model::{Millis, duration};

const ERROR_FIELDS: [&str; 10] =
    ["success", "error", "code", "kind", "step", "attempt", "permanent", "inDoubt", "timestamp", "body"];
const WORK_OUTPUT_FIELDS: [&str; 6] = ["status", "headers", "value", "rows", "count", "path"];
/// No wait is shorter than the one before, so the last of these stands for all later ones.
const WAITS_ADDED_UP: u64 = 64;

pub fn check(program: &Program, nodes: &Nodes, warnings: &mut Warnings) {
    let holds_jump = tree::holds_any(program, tree::may_jump);
    for (id, step) in program.steps.iter().enumerate() {
        let (Kind::Retry(retry), Some(node)) = (&step.kind, nodes.step(step).and_then(|node| node.get("retry"))) else {
            continue;
        };
        let block = Block { program, step, retry, node };
        let mut found = vec![block.unused_interval()];
        if !holds_jump[id] {
            found.extend([block.never_succeeds(), block.cannot_fit().or_else(|| block.exceeds_budget())]);
            if let Some((reader, found)) = block.reads_error() {
                warnings.add(&[id, reader], found);
            }
        }
        found.into_iter().flatten().for_each(|found| warnings.add(&[id], found));
    }
}

struct Block<'a> {
    program: &'a Program,
    step: &'a Step,
    retry: &'a Retry,
    node: &'a Node,
}

impl<'a> Block<'a> {
    /// The steps of a list, with those of its plain blocks in their place.
    fn steps(&self, lane: Lane) -> Vec<(StepId, &'a Step)> {
        let (mut pending, mut found) = (Vec::from_iter(self.step.lane(lane).into_iter().flatten().rev()), Vec::new());
        while let Some(&id) = pending.pop() {
            let step = &self.program.steps[id];
            let is_plain = step.condition.is_none() && step.save.is_none() && step.policy.is_none();
            match (&step.kind, &step.lanes[..]) {
                (Kind::Block, [(_, inner)]) if is_plain => pending.extend(inner.iter().rev()),
                _ => found.push((id, step)),
            }
        }
        found
    }

    fn unused_interval(&self) -> Option<Diagnostic> {
        let single = field(self.node, "max_attempts").filter(|_| self.retry.max_attempts == 1);
        policies::unused_interval(self.node, self.retry.pause, single.map(|span| (span, "there is no second attempt")))
    }

    fn never_succeeds(&self) -> Option<Diagnostic> {
        const CODE: &str = "retry_never_succeeds";
        const HELP: &str = "end `on_process` with `message: {success: true}`, or with a work step that has no `save`";
        let may_state_success =
            |step: &Step| !keeps_message(step) && !builds_no_success(step) && !matches!(step.kind, Kind::Work(_));
        if self.steps(Lane::Handler).iter().any(|(_, step)| may_state_success(step)) {
            return None;
        }
        let body = self.steps(Lane::Body);
        let never = warning(CODE, self.step.head, "no attempt of this block can end with `success: true`", HELP);
        for (_, step) in body.iter().rev().filter(|(_, step)| !keeps_message(step)) {
            if !builds_no_success(step) {
                return None;
            }
            if step.condition.is_none() {
                return Some(never.related(step.head, "this builds the last message, without `success: true`"));
            }
        }
        // The block's input may say `success: true`, but the result of a failed attempt does not.
        let (_, last) = body.last().filter(|_| self.retry.max_attempts > 1 && !self.retry.same_input)?;
        let text = "no step of this block gives `success: true`, so once an attempt has failed, all later ones do";
        Some(warning(CODE, self.step.head, text, HELP).related(last.head, "the attempt ends here"))
    }

    fn cannot_fit(&self) -> Option<Diagnostic> {
        let timeout = self.retry.timeout.into_iter().chain(self.step.timeout).min()?;
        let (attempts, gaps) = (self.retry.max_attempts, self.retry.max_attempts.saturating_sub(1));
        // An attempt may fail at any other step, and skip the waits after it.
        let opening = self.steps(Lane::Body).into_iter();
        let opening = opening.take_while(|(_, step)| matches!(step.kind, Kind::Wait(_) | Kind::Log(_) | Kind::Set(_)));
        let runs = opening.map(|(_, step)| (step, attempts));
        let runs = runs.chain(self.steps(Lane::Handler).into_iter().map(|(_, step)| (step, gaps)));
        let waits = Vec::from_iter(runs.filter_map(|(step, runs)| Some((step, sure_wait(step)?.saturating_mul(runs)))));
        let pause = |number: u64| self.retry.pause.wait(number, 0.0);
        let later = pause(WAITS_ADDED_UP).saturating_mul(gaps.saturating_sub(WAITS_ADDED_UP));
        let pauses = (1..=gaps.min(WAITS_ADDED_UP)).map(pause);
        let total = pauses.chain(waits.iter().map(|(_, wait)| *wait)).fold(later, Millis::saturating_add);
        if total < timeout {
            return None;
        }
        let (total, timeout) = (duration::show(total.min(duration::LONGEST)), duration::show(timeout));
        let text = format!("the last attempt cannot end within the timeout of {timeout}: the waits alone take {total}");
        let help = format!("raise `timeout` well above {total}, or lower `max_attempts` or the waits");
        let fields = ["max_attempts", "interval", "backoff"].into_iter().filter_map(|key| field(self.node, key));
        let causes = fields.chain(waits.iter().map(|(step, _)| step.head));
        let found = warning("attempts_cannot_fit", field(self.node, "timeout").unwrap_or(self.step.head), text, help);
        Some(causes.fold(found, |found, span| found.related(span, "adds to the waits")))
    }

    fn exceeds_budget(&self) -> Option<Diagnostic> {
        let count_actions = |lane| self.steps(lane).iter().filter(|(_, step)| step.condition.is_none()).count() as u64;
        let (attempts, stated) = (self.retry.max_attempts, self.program.settings.limits.actions);
        let of_handler = count_actions(Lane::Handler).saturating_mul(attempts.saturating_sub(1));
        let total = count_actions(Lane::Body).saturating_mul(attempts).saturating_add(of_handler).saturating_add(1);
        let budget = Some(stated.unwrap_or(DEFAULT_ACTION_BUDGET)).filter(|budget| (1..total).contains(budget))?;
        let text = format!("{attempts} attempts can take {total} actions, but the run is terminated after {budget}");
        let help = format!("set `limits.actions` well above {total}, or lower `max_attempts`");
        Some(warning("attempts_cannot_fit", field(self.node, "max_attempts").unwrap_or(self.step.head), text, help))
    }

    /// The warning, and the step that reads.
    fn reads_error(&self) -> Option<(StepId, Diagnostic)> {
        let body = self.steps(Lane::Body);
        let may_raise =
            |step: &Step| matches!(step.kind, Kind::Work(_) | Kind::Throw { .. }) || tree::script_may(step, "throw");
        if self.retry.same_input || self.retry.max_attempts == 1 || !body.iter().any(|(_, step)| may_raise(step)) {
            return None;
        }
        let (instead, present) = match self.steps(Lane::Handler).into_iter().rfind(|(_, step)| !keeps_message(step)) {
            None => ("the error".to_owned(), ERROR_FIELDS.to_vec()),
            Some((_, last)) if matches!(last.kind, Kind::Work(_)) && last.condition.is_none() => {
                (format!("the output of `{}`", last.name), [&ERROR_FIELDS[..], &WORK_OUTPUT_FIELDS].concat())
            }
            Some(_) => return None,
        };
        let seeing_input = body.iter().position(|(_, step)| !keeps_message(step)).map_or(body.len(), |last| last + 1);
        let mut sure = body[..seeing_input].iter().filter(|(_, step)| step.condition.is_none());
        let (id, reader, need) = sure.find_map(|(id, step)| Some((*id, step, first_need(step, &present)?)))?;
        let found = warning(
            "retry_reads_error",
            reader.head,
            format!("`{}` reads `{need}`, but after an error the next attempt's message is {instead}", reader.name),
            "add `same_input: true` to the block, or keep the value in a variable before it",
        );
        Some((id, found.related(self.step.head, "each attempt gets the last message of the one before")))
    }
}

fn sure_wait(step: &Step) -> Option<Millis> {
    let Kind::Wait(length) = &step.kind else { return None };
    duration::parse(&text_of(length.literal()?)).ok().filter(|_| step.condition.is_none() && step.timeout.is_none())
}
