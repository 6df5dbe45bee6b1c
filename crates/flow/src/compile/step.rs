//! Lists of steps, and the keys that every step shares.

use super::{Compiler, variable_name};
use crate::validate::listed;
use crate::yaml::{Entry, Node, Shape, too_deep};
use crate::{Compensation, Kind, Lane, Place, Policy, Span, Step, StepId, Target, Verify, suggest};
use retoma_model::limits::NESTING;
use retoma_model::{Effect, Millis};
use std::sync::Arc;

const WORK_TIMEOUT: Millis = 30_000;
const VERIFY_AFTER: Millis = 5000;

pub(super) struct Context {
    pub place: Place,
    /// What derived ids start with, such as `2.`.
    pub position: String,
    /// The policy of work steps that state none.
    pub default: Option<Arc<Policy>>,
    /// Whether a container around it says that a repeat is harmless.
    pub harmless: bool,
    /// Whether `repeat_on: any_error` applies.
    pub repeats_any_error: bool,
    pub depth: usize,
}

/// Whether a step, its retry block or the defaults say `repeat_on: any_error`, if they say anything.
pub(super) fn read_repeat_on(node: &Node) -> Option<bool> {
    node.text_at("repeat_on").or_else(|| node.get("retry")?.text_at("repeat_on")).map(|text| text == "any_error")
}

impl Compiler<'_> {
    fn kind_entries<'n>(&self, step: &'n Node) -> Vec<&'n Entry> {
        step.entries().iter().filter(|entry| self.language.kinds.contains(&entry.key)).collect()
    }

    /// A step's lists, in the order in which their steps are numbered.
    fn lanes<'n>(&self, step: &'n Node) -> Vec<(Lane, Option<&'n Node>)> {
        let mut lanes = match self.kind_entries(step).first().map(|entry| (entry.key.as_str(), &entry.value)) {
            Some(("block" | "saga", steps)) => vec![(Lane::Body, Some(steps))],
            Some(("parallel", branches)) => {
                let branches = branches.entries().iter().enumerate();
                branches.map(|(index, branch)| (Lane::Branch(index), Some(&branch.value))).collect()
            }
            Some(("for_each" | "while", config)) => vec![(Lane::Body, config.get("steps"))],
            Some(("retry", config)) => {
                let handler = config.get("on_exception").filter(|steps| !steps.items().is_empty());
                [(Lane::Body, config.get("on_process"))]
                    .into_iter()
                    .chain(handler.map(|steps| (Lane::Handler, Some(steps))))
                    .collect()
            }
            Some(("decision", routes)) => {
                routes.items().iter().enumerate().map(|(at, route)| (Lane::Route(at), route.get("steps"))).collect()
            }
            _ => Vec::new(),
        };
        lanes.extend(step.get("verify").map(|verify| (Lane::Verify, verify.get("steps"))));
        lanes.extend(step.get("finally").map(|steps| (Lane::Finally, Some(steps))));
        lanes.extend(step.get("compensate").map(|steps| (Lane::Compensate, Some(steps))));
        lanes
    }

    /// Registers ids ahead of compiling, since a jump may go forwards.
    pub(super) fn name_steps(&mut self, list: Option<&Node>, next_id: &mut StepId) {
        for step in list.map_or(&[][..], Node::items) {
            if let Some((name, node)) = step.get("id").and_then(|node| Some((node.text()?, node))) {
                self.name(name, node.span, Target::Step(*next_id));
            }
            *next_id += 1;
            for (_, inner) in self.lanes(step) {
                self.name_steps(inner, next_id);
            }
        }
    }

    pub(super) fn list(&mut self, list: Option<&Node>, context: &Context) -> Vec<StepId> {
        let nodes = list.map_or(&[][..], Node::items);
        if let Some(first) = nodes.first().filter(|_| context.depth == NESTING.get()) {
            self.problems.push(too_deep(first.span));
        }
        let ids: Vec<_> = nodes.iter().enumerate().map(|(at, node)| self.step(node, at + 1, context)).collect();
        for pair in ids.windows(2) {
            self.program.steps[pair[0]].next = Some(pair[1]);
        }
        ids
    }

    fn step(&mut self, node: &Node, number: usize, context: &Context) -> StepId {
        let id = self.program.steps.len();
        let position = format!("{}{number}", context.position);
        let repeats_any_error = read_repeat_on(node).unwrap_or(context.repeats_any_error);
        let step = self.bare_step(node, &position, context, repeats_any_error);
        // The writes of a block that counts as one are what put it in doubt.
        let repeats_any_error = repeats_any_error && !step.is_writing_block();
        let guards_its_steps =
            matches!(step.kind, Kind::Retry(_)) || matches!(step.kind, Kind::Block) && node.get("on_error").is_some();
        let harmless = step.effect.map_or(context.harmless, |effect| effect != Effect::Write);
        self.program.steps.push(step);
        for (lane, list) in self.lanes(node) {
            let (label, fails_at_once) = match lane {
                Lane::Body => (String::new(), guards_its_steps),
                Lane::Route(at) => (format!("{}.", at + 1), false),
                Lane::Handler => ("on_exception.".into(), true),
                Lane::Verify => ("verify.".into(), true),
                Lane::Finally => ("finally.".into(), true),
                Lane::Branch(index) => (format!("{}.", self.program.steps[id].get_branch_names()[index]), false),
                Lane::Compensate => ("compensate.".into(), false),
            };
            // What a step says of its own repeats says nothing of its compensation.
            let (default, harmless, repeats_any_error) = match lane {
                Lane::Compensate => {
                    (Some(self.compensation_policy.clone()), context.harmless, context.repeats_any_error)
                }
                _ => (context.default.clone().filter(|_| !fails_at_once), harmless, repeats_any_error),
            };
            let inner = Context {
                place: Place::In(id, lane),
                position: format!("{position}.{label}"),
                default,
                harmless,
                repeats_any_error,
                depth: context.depth + 1,
            };
            let steps = self.list(list, &inner);
            self.program.steps[id].lanes.push((lane, steps));
        }
        self.program.steps[id].inside = id + 1..self.program.steps.len();
        id
    }

    fn bare_step(&mut self, node: &Node, position: &str, context: &Context, repeats_any_error: bool) -> Step {
        let entry = self.only_kind(node);
        let kind_name = entry.map_or("step", |entry| &entry.key);
        let kind = entry.and_then(|entry| self.kind(entry));
        let understood = kind.is_some();
        let verify = node.get("verify").and_then(|verify| {
            Some(Verify {
                found: self.expression_at(verify, "found")?,
                after: verify.duration_at("after").unwrap_or(VERIFY_AFTER),
            })
        });
        let mut step = Step {
            name: node.text_at("id").map_or_else(|| format!("{kind_name}#{position}").into(), Arc::from),
            span: node.span,
            head: entry.map_or(node.span, |entry| Span {
                end: entry.value.span.end.max(entry.key_span.end),
                ..entry.key_span
            }),
            kind_name: kind_name.into(),
            kind: kind.unwrap_or(Kind::Block),
            place: context.place,
            next: None,
            inside: 0..0,
            lanes: Vec::new(),
            condition: self.expression_at(node, "if"),
            save: node.text_at("save").map(variable_name),
            then: self.jump_at(node, "then"),
            timeout: node.duration_at("timeout"),
            policy: node.get("on_error").map(|policy| self.policy(policy)),
            effect: node.text_at("effect").and_then(|effect| serde_json::from_value(effect.into()).ok()),
            accepts_duplicates: false,
            verify,
            compensation: node.get("compensate").map(|steps| Compensation::new(steps.to_json().to_string())),
            gate: node.get("gate").and_then(|gate| self.gate(gate)),
            sensitive: node.flag_at("sensitive").unwrap_or(false),
            allow: node.texts_at("allow"),
        };
        if step.is_work() {
            step.timeout = step.timeout.or(Some(WORK_TIMEOUT));
            step.policy = step.policy.or_else(|| context.default.clone());
        }
        if let Some(policy) = step.policy.as_mut().filter(|policy| repeats_any_error && policy.stops_at_permanent) {
            Arc::make_mut(policy).stops_at_permanent = false;
        }
        let is_repeatable = context.harmless || repeats_any_error && step.verify.is_none();
        if let (Kind::Work(work), None, true) = (&step.kind, step.effect, is_repeatable) {
            let effect = (work.kind.effect)(&work.config.written);
            // A read is stated too, so that it stays one if it turns out to write.
            step.effect = Some(if effect == Effect::Write { Effect::Idempotent } else { effect });
            step.accepts_duplicates = effect == Effect::Write && !context.harmless;
        }
        step.timeout = step.timeout.filter(|timeout| *timeout > 0);
        if understood {
            self.refuse_misplaced_keys(node, &step);
        }
        step
    }

    fn only_kind<'n>(&mut self, node: &'n Node) -> Option<&'n Entry> {
        let kinds = self.kind_entries(node);
        let known = |entry: &Entry| self.language.schema["$defs"]["step"]["properties"].get(&entry.key).is_some();
        if let [first, second, ..] = kinds[..] {
            let text = format!("this step is both `{}` and `{}`", first.key, second.key);
            let help = match second.key.as_str() {
                "retry" if second.value.get("on_process").is_none() => "to repeat a step, use `on_error: {limit: 3}`",
                _ => "start each step with its own `-`",
            };
            self.error(second.key_span, text, help);
        } else if kinds.is_empty() && matches!(node.shape, Shape::Map(_)) && node.entries().iter().all(known) {
            let help = format!("add one of {}", listed(self.language.kinds.iter().map(String::as_str), "or"));
            self.error(node.span, "this step has no kind", &help);
        }
        kinds.first().copied()
    }

    fn gate(&mut self, node: &Node) -> Option<usize> {
        let (name, gates) = (node.text()?, &mut self.program.settings.gates);
        if gates.iter().all(|gate| gate.name != name) {
            gates.extend(self.environment.gates.iter().find(|gate| gate.name == name).cloned());
        }
        let found = gates.iter().position(|gate| gate.name == name);
        if found.is_none() {
            let help = suggest(name, gates.iter().map(|gate| gate.name.as_str()))
                .unwrap_or_else(|| "declare it under `gates`".into());
            self.error(node.span, format!("there is no gate `{name}`"), &help);
        }
        found
    }

    fn refuse_misplaced_keys(&mut self, node: &Node, step: &Step) {
        let (is_block, acts_outside) = (matches!(step.kind, Kind::Block), matches!(step.kind, Kind::Work(_)));
        let holds_steps = is_block
            || step.is_loop()
            || matches!(step.kind, Kind::Retry(_) | Kind::Decision(_) | Kind::Parallel(_) | Kind::Saga);
        let rules = [
            ("finally", is_block, "only a `block` has `finally`"),
            ("gate", acts_outside, "only a step that reaches the outside has a `gate`"),
            ("effect", holds_steps || step.is_work(), "only a work step or a step that holds steps has an `effect`"),
            (
                "effect",
                is_block || !holds_steps || step.effect != Some(Effect::Write),
                "to count several steps as one write, put them in a `block` with `effect: write`",
            ),
            (
                "repeat_on",
                step.effect != Some(Effect::Write) && step.verify.is_none() || read_repeat_on(node) == Some(false),
                "`repeat_on: any_error` contradicts `effect: write` and `verify`; remove one of them",
            ),
            (
                "verify",
                acts_outside || step.is_writing_block(),
                "only a work step or a `block` with `effect: write` has `verify`",
            ),
        ];
        for (key, _, text) in rules.into_iter().filter(|(_, allowed, _)| !allowed) {
            if let Some(entry) = node.entry(key) {
                self.error(entry.key_span, text, "");
            }
        }
    }
}
