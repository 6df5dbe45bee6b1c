//! Finished writes that the repeat of a container would send again.

use super::paths::Paths;
use super::{Warnings, messages, script, tree, warning};
use crate::{Jump, Kind, Lane, Program, Reaction, Step, StepId, Work};
use retoma_model::Effect;
use std::collections::HashSet;

const CODE: &str = "repeated_write";

pub fn check(program: &Program, paths: &Paths, warnings: &mut Warnings) {
    let holds_jump = tree::holds_any(program, tree::may_jump);
    let mut scanned_flows = HashSet::new();
    for (id, container) in program.steps.iter().enumerate().filter(|(id, step)| repeats(paths, *id, step)) {
        let lists = match container.kind {
            _ if container.allow.iter().any(|code| code == CODE) => continue,
            Kind::Call { flow, .. } if scanned_flows.insert(flow) => vec![&program.flows[flow].steps],
            Kind::While { .. } | Kind::Saga => continue,
            _ => (container.lanes.iter())
                .filter_map(|(lane, steps)| matches!(lane, Lane::Body | Lane::Route(_)).then_some(steps))
                .collect(),
        };
        for list in lists {
            let mut scan = Scan { program, holds_jump: &holds_jump, sent: Vec::new(), found: Vec::new(), lost: false };
            scan.list(list, true);
            for (write, failing) in scan.found {
                let (step, when) =
                    (&program.steps[write], if write == failing { "for a later item" } else { "afterwards" });
                let found = warning(
                    CODE,
                    step.head,
                    format!(
                        "`{}` would be sent again after it has passed, when `{}` repeats",
                        step.name, container.name
                    ),
                    "repeat only the steps that fail, or add `effect: idempotent` if sending it twice is harmless",
                );
                let found = found.related(program.steps[failing].head, format!("if this fails {when}"));
                warnings.add(&[write, id], found.related(container.head, "this starts again from its first step"));
            }
        }
    }
}

/// A block that states its `effect` is either harmless to repeat, or in doubt once it has written.
fn repeats(paths: &Paths, id: StepId, step: &Step) -> bool {
    let by_policy = step.policy.as_ref().is_some_and(|policy| match policy.each {
        _ if policy.limit == 1 => false,
        Reaction::Jump(each) => paths.comes_back(id, each.jump),
        Reaction::Repeat | Reaction::Page(_) => true,
    });
    step.effect.is_none() && (by_policy || matches!(&step.kind, Kind::Retry(retry) if retry.max_attempts > 1))
}

/// Goes through one run of a container, in order.
struct Scan<'a> {
    program: &'a Program,
    holds_jump: &'a [bool],
    /// Writes after which nothing has been seen that can fail.
    sent: Vec<StepId>,
    /// Each write, with a later step whose error repeats the container.
    found: Vec<(StepId, StepId)>,
    /// A jump has made the order unknown.
    lost: bool,
}

impl Scan<'_> {
    /// Gives the first step whose error reaches the container, as errors of this list do if `escapes`.
    fn list(&mut self, list: &[StepId], escapes: bool) -> Option<StepId> {
        let mut first_failing = None;
        for &id in list {
            if self.lost {
                break;
            }
            let step = &self.program.steps[id];
            let escapes = escapes && lets_errors_out(step);
            let is_sure = step.condition.is_none() && step.effect.is_none();
            let failing = match &step.kind {
                Kind::Block | Kind::Retry(_) | Kind::ForEach(_) if is_sure => self.list(&step.lanes[0].1, escapes),
                // An `assert` or a script may be judging the write itself, which then has not finished.
                Kind::Work(_) | Kind::Call { .. } | Kind::Block | Kind::Throw { unless: None, .. } => {
                    let may_judge = step.condition.is_some() && matches!(step.kind, Kind::Throw { .. });
                    (escapes && !may_judge).then_some(id)
                }
                _ => None,
            };
            // What a block sent last has nothing after it, but what a loop sent last has the next item.
            if let Some(failing) = failing.filter(|failing| *failing == id || step.is_loop()) {
                self.found.extend(self.sent.drain(..).map(|write| (write, failing)));
            }
            self.sent.extend(surely_writes(step).then_some(id));
            self.lost |= self.holds_jump[id] || tree::may_jump(step);
            first_failing = first_failing.or(failing);
        }
        first_failing
    }
}

fn lets_errors_out(step: &Step) -> bool {
    let by_kind = match &step.kind {
        Kind::Retry(retry) => retry.fail_on_error,
        Kind::ForEach(each) => !each.keep_going,
        _ => true,
    };
    by_kind && step.policy.iter().flat_map(|policy| policy.jumps()).all(|written| written.jump == Jump::Fail)
}

fn surely_writes(step: &Step) -> bool {
    let writes = match &step.kind {
        Kind::Work(work) => step.effect.or_else(|| known_effect(work)) == Some(Effect::Write) && !has_own_key(work),
        Kind::Block => step.effect == Some(Effect::Write),
        _ => false,
    };
    let is_one_for_each_attempt =
        || messages::expressions(step).iter().any(|source| script::may_use(source, "attempt"));
    writes && step.condition.is_none() && !is_one_for_each_attempt()
}

/// A kind takes a placeholder for its riskiest value, which is too much to warn of.
fn known_effect(work: &Work) -> Option<Effect> {
    let config = &work.config.written;
    let is_open = ["method", "append"].iter().any(|key| config[key].as_str().is_some_and(|text| text.contains('{')));
    (!is_open).then(|| (work.kind.effect)(config))
}

/// An author who sets the key knows that the other side honours it.
fn has_own_key(work: &Work) -> bool {
    let mut headers = work.config.written["headers"].as_object().into_iter().flatten();
    headers.any(|(name, _)| name.to_ascii_lowercase().contains("idempotency"))
}
