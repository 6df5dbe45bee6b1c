//! Renders fields and conditions. Only real JavaScript needs the driver.

use super::{Context, Transition, or_raise, request};
use crate::state::{Construct, Item, Phase, SignalPosition, Variables};
use crate::task::Task;
use retoma_flow::{Answer, Name, Names, Reads, Root, Template, text_of};
use retoma_model::{Data, Failure, Millis, Scope};
use serde_json::{Value, json};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

/// For the expressions of a step that has no timeout.
const EXPRESSION_TIMEOUT: Millis = 30_000;
const MAX_KEY_BYTES: usize = 1000;

pub fn build_js_scope(names: &dyn Names, reads: &Reads) -> Scope {
    let roots = Root::ALL.into_iter().filter(|(_, root)| reads.has_root(*root));
    let all_names = reads.any_var.then(|| names.var_names());
    let variable_names = all_names.as_ref().unwrap_or(&reads.vars).iter();
    Scope {
        names: roots.filter_map(|(name, root)| Some((name, names.root(root)?))).collect(),
        vars: variable_names.filter_map(|name| Some((name.clone(), names.var(name)?))).collect(),
        simulation: None,
    }
}

/// What `for_each.key` sees: an item that has not started, over the names of its loop.
pub struct KeyNames<'a> {
    pub outer: &'a dyn Names,
    pub variable: &'a Name,
    pub item: &'a Item,
}

impl Names for KeyNames<'_> {
    fn root(&self, root: Root) -> Option<Data> {
        match root {
            Root::Message => Some(self.item.value.clone()),
            Root::Index => Some(Value::from(self.item.index).into()),
            other => self.outer.root(other),
        }
    }

    fn var(&self, name: &str) -> Option<Data> {
        if name == &**self.variable { Some(self.item.value.clone()) } else { self.outer.var(name) }
    }

    fn var_names(&self) -> Vec<Name> {
        let others = self.outer.var_names().into_iter().filter(|name| name != self.variable);
        others.chain([self.variable.clone()]).collect()
    }
}

/// The key that a rendered `for_each.key` stands for, or why it is unusable. The number 7 and the text `7` are one key.
pub fn to_key(rendered: Result<Data, Failure>) -> Result<Arc<str>, String> {
    let value = rendered.map_err(|failure| format!("`key`: {}", failure.text))?;
    let text = text_of(&value);
    match (&*value, text.trim()) {
        (Value::Null, _) | (_, "") => Err("the item's `key` is empty".into()),
        (Value::String(_) | Value::Number(_), key) if key.len() <= MAX_KEY_BYTES => Ok(key.into()),
        _ => Err(format!("the item's `key` must be a number, or a text of at most {MAX_KEY_BYTES} bytes")),
    }
}

/// `request` in a run that no webhook has started.
pub fn create_empty_request() -> Value {
    json!({"method": null, "path": "", "query": {}, "headers": {}, "raw_body": ""})
}

impl Context<'_> {
    pub fn get_signal_position(&self) -> SignalPosition {
        SignalPosition::new(&self.fiber.stack, &self.shared.numbering, self.get_run_id())
    }

    pub fn evaluate(&mut self, template: &Template) -> Transition<Data> {
        self.request_answers(template, false, None)?;
        or_raise(template.render(self, self.get_answers(template).unwrap_or_default()))
    }

    pub fn evaluate_condition(&mut self, condition: &Template) -> Transition<bool> {
        self.request_answers(condition, true, None)?;
        or_raise(condition.holds(self, self.get_answers(condition).unwrap_or_default()))
    }

    pub fn evaluate_key(
        &mut self,
        key: &Template,
        variable: &Name,
        item: &Item,
    ) -> Transition<Result<Arc<str>, String>> {
        self.request_answers(key, false, Some((variable, item)))?;
        let rendered = key.render(&KeyNames { outer: self, variable, item }, self.get_answers(key).unwrap_or_default());
        self.scratch.answers.clear();
        Continue(to_key(rendered))
    }

    fn get_answers(&self, template: &Template) -> Option<&[Answer]> {
        self.scratch.answers.iter().find(|(span, _)| *span == template.span).map(|(_, answers)| answers.as_slice())
    }

    fn request_answers(
        &mut self,
        template: &Template,
        as_conditions: bool,
        item: Option<(&Name, &Item)>,
    ) -> Transition<()> {
        if template.js.is_empty() || self.get_answers(template).is_some() {
            return Continue(());
        }
        let key_names = item.map(|(variable, item)| KeyNames { outer: self, variable, item });
        let names = key_names.as_ref().map_or(&*self as &dyn Names, |names| names);
        if let Some(answers) = template.evaluate_natively(names, as_conditions) {
            self.scratch.answers.push((template.span, answers));
            return Continue(());
        }
        let (scope, step) = (build_js_scope(names, &template.reads), self.step());
        let deadline = self.get_deadline_within(step.timeout.filter(|_| step.is_work()).unwrap_or(EXPRESSION_TIMEOUT));
        self.scratch.pending_template = template.span;
        request(Task::Evaluate { expressions: template.js.clone(), as_conditions, scope, deadline })
    }
}

impl Names for Context<'_> {
    fn root(&self, root: Root) -> Option<Data> {
        let mut frames = self.fiber.stack[self.fiber.get_file_depth()..].iter().rev();
        let to_data = |number: u64| Value::from(number).into();
        match root {
            Root::Message => Some(self.fiber.message.data.clone()),
            Root::Input => self.get_input(self.get_current_scope_serial()),
            Root::Secrets => Some(self.shared.run_context.secrets.clone()),
            Root::Error => Some(self.fiber.error.as_ref().map(|error| error.to_data()).unwrap_or_default()),
            Root::Run => Some(self.shared.run_context.run.clone()),
            Root::Request => Some(self.shared.state.request.clone().unwrap_or_else(|| create_empty_request().into())),
            Root::Callback => {
                let base = self.shared.run_context.callbacks.as_ref()?;
                Some(base.to_js(self.get_run_id(), &self.get_signal_position()).into())
            }
            Root::Index => frames.find_map(|frame| match frame.construct {
                Construct::Compensation { index } => index.map(to_data),
                _ if !frame.is_in_iteration() => None,
                Construct::While { iteration, .. } => Some(to_data(iteration)),
                _ => Some(to_data(frame.get_item().map_or(0, |active| active.item.index))),
            }),
            Root::Attempt => frames
                .filter(|frame| frame.lane.is_some())
                .find_map(|frame| Some(to_data(frame.get_attempts()?.number))),
            Root::Response => match &self.fiber.phase {
                Phase::Judge { response, .. } => Some(response.clone()),
                _ => None,
            },
        }
    }

    fn var(&self, name: &str) -> Option<Data> {
        self.get_variable(name).cloned()
    }

    fn var_names(&self) -> Vec<Name> {
        let visible: Variables = self.get_variables(self.get_current_scope_serial()).cloned().collect();
        visible.iter().map(|variable| variable.name.clone()).collect()
    }
}
