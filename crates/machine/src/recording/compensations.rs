//! Notes in a saga each compensation that it comes to owe.

use crate::context::Context;
use crate::ledger::identity::{Position, compute_digest};
use crate::state::{Digest, Fiber, Frame, PassedStep, Saga, Serial};
use retoma_flow::{Lane, Names, Root};
use serde::Deserialize;
use serde_json::{Value, json};

/// The depths of the sagas that would compensate the top step, innermost first.
pub fn find_saga_depths(fiber: &Fiber) -> impl Iterator<Item = usize> {
    let around = fiber.stack.iter().enumerate().rev().skip(1);
    let reachable = around.take_while(|(_, frame)| !matches!(frame.lane, Some(Lane::Compensate | Lane::Verify)));
    reachable.filter(|(_, frame)| frame.is_in_saga()).map(|(depth, _)| depth)
}

/// `None` unless the step on top of the stack has a compensation that a saga could run. Its output is left null.
pub fn describe_passed_step(cx: &Context) -> Option<PassedStep> {
    let compensation = cx.step().compensation.as_ref()?;
    let (stack, numbering) = (&cx.fiber.stack, &cx.shared.numbering);
    // An inner saga hands its compensations on, so they may run when all the frames inside the outermost one are gone.
    let between = &stack[find_saga_depths(cx.fiber).last()?..stack.len() - 1];
    let call = between.iter().rfind(|frame| frame.is_in_call());
    let iteration = between.iter().find(|frame| frame.get_iteration_serial().is_some());
    let private_from = call.map(|_| 0).or(iteration.map(|frame| frame.lane_serial)).unwrap_or(Serial::MAX);
    let mut variables = serde_json::Map::new();
    for variable in cx.get_variables(cx.get_current_scope_serial()) {
        if variable.set_at >= private_from && !variable.is_error_variable() && compensation.may_read(&variable.name) {
            variables.entry(&*variable.name).or_insert_with(|| Value::clone(&variable.value));
        }
    }
    let get_input =
        |call: &Frame| cx.get_input(call.serial).filter(|_| compensation.may_read("input")).unwrap_or_default();
    let position = Position { fiber: cx.fiber, numbering };
    Some(PassedStep {
        step: numbering.to_ordinal(cx.frame().step),
        id: position.compute_id(position.compute_occurrence()),
        frame: cx.frame().serial,
        output: Value::Null,
        index: iteration.and_then(|_| cx.root(Root::Index)?.as_u64()),
        call: call.map(|call| (numbering.to_ordinal(call.step), get_input(call).into_value())),
        variables,
    })
}

/// The step on top of the stack has passed with `output`.
pub fn record_passed_step(cx: &mut Context, output: &Value) {
    let Some(passed) = describe_passed_step(cx) else { return };
    if cx.frame().get_write().is_none() {
        cx.fiber.occurrences.count_completed(cx.frame().step);
    }
    hand_to_saga(cx, vec![PassedStep { output: output.clone(), ..passed }]);
}

/// Adds to the innermost saga around the top step, if there is one.
pub fn hand_to_saga(cx: &mut Context, passed_steps: Vec<PassedStep>) {
    let Some(serial) = find_saga_depths(cx.fiber).next().map(|depth| cx.fiber.stack[depth].serial) else { return };
    // The saga of a retried item is not among its ancestors.
    let owner = cx.get_lineage().chain(cx.shared.fibers.iter()).find(|(_, fiber)| fiber.resources.has_saga(serial));
    let add = |fiber: &mut Fiber| fiber.resources.get_saga_mut(serial).map(|saga| saga.add(passed_steps));
    match owner.map(|(id, _)| id) {
        Some(id) if id == cx.id => _ = add(cx.fiber),
        Some(id) => _ = cx.shared.fibers.update(id, add),
        None => {}
    }
}

impl PassedStep {
    /// A container that repeats sends a write again under the same key. If the reply is the same, so is the effect.
    fn compute_digest(&self) -> Digest {
        compute_digest(&(self.id, self.output.get("body").unwrap_or(&self.output)))
    }
}

impl Saga {
    pub fn get_passed_steps(&self) -> impl Iterator<Item = PassedStep> {
        self.passed_steps.as_array().into_iter().flatten().filter_map(|passed| PassedStep::deserialize(passed).ok())
    }

    pub fn add(&mut self, mut passed_steps: Vec<PassedStep>) {
        if self.digests.is_empty() {
            self.digests = self.get_passed_steps().map(|passed| passed.compute_digest()).collect();
        }
        passed_steps.retain(|passed| self.digests.insert(passed.compute_digest()));
        self.passed_steps.extend(passed_steps.iter().map(|passed| json!(passed)));
    }
}
