//! Reading and setting variables through a fiber's overlays and scopes.

use super::Context;
use crate::state::{Fiber, FiberId, ROOT_SCOPE, Scope, Serial, StepError, Variable, Variables};
use retoma_flow::Name;
use retoma_model::{Data, Failure};
use serde_json::{Map, Value};
use std::sync::Arc;

const ERROR_STEP: &str = "errorStep";
const ERROR_DESCRIPTION: &str = "errorDescription";

/// One set of variables that a fiber can see.
#[derive(Clone, Copy)]
enum Layer {
    Overlay(FiberId),
    CallScope(FiberId),
    RootScope,
}

impl Variable {
    pub fn is_error_variable(&self) -> bool {
        [ERROR_STEP, ERROR_DESCRIPTION].contains(&&*self.name)
    }
}

impl Context<'_> {
    /// The scope that is current with `depth` frames on the stack.
    pub fn get_scope_serial(&self, depth: usize) -> Serial {
        self.fiber.stack[..depth].iter().rfind(|frame| frame.is_in_call()).map_or(ROOT_SCOPE, |call| call.serial)
    }

    pub fn get_current_scope_serial(&self) -> Serial {
        self.get_scope_serial(self.fiber.stack.len())
    }

    /// This fiber and its ancestors.
    pub fn get_lineage(&self) -> impl Iterator<Item = (FiberId, &Fiber)> {
        std::iter::successors(Some((self.id, &*self.fiber)), |(_, fiber)| {
            Some((fiber.parent?, self.shared.fibers.get(fiber.parent?)?))
        })
    }

    fn find_scope(&self, serial: Serial) -> Option<(Layer, &Scope)> {
        if serial == ROOT_SCOPE {
            return Some((Layer::RootScope, &self.shared.state.root_scope));
        }
        self.get_lineage().find_map(|(id, fiber)| {
            Some((Layer::CallScope(id), fiber.resources.scopes.iter().find(|scope| scope.serial == serial)?))
        })
    }

    /// Nearest first: the item's overlay, those of the items around it, and the scope.
    fn get_layers(&self, scope: Serial) -> impl Iterator<Item = (Layer, &Variables)> {
        let overlays = self.get_lineage().filter_map(move |(id, fiber)| {
            Some((Layer::Overlay(id), &fiber.overlay.as_ref().filter(|overlay| overlay.scope == scope)?.variables))
        });
        overlays.chain(self.find_scope(scope).map(|(layer, scope)| (layer, &scope.variables)))
    }

    fn update_layer(&mut self, layer: Layer, change: impl FnOnce(&mut Variables)) {
        let serial = self.get_current_scope_serial();
        let (Layer::Overlay(id) | Layer::CallScope(id)) = layer else {
            return change(&mut self.shared.state.root_scope.variables);
        };
        let change_fiber = |fiber: &mut Fiber| {
            let scope = fiber.resources.scopes.iter_mut().find(|scope| scope.serial == serial);
            match layer {
                Layer::Overlay(_) => fiber.overlay.as_mut().map(|overlay| &mut overlay.variables),
                _ => scope.map(|scope| &mut scope.variables),
            }
            .map(change)
        };
        if id == self.id {
            change_fiber(self.fiber);
        } else {
            self.shared.fibers.update(id, change_fiber);
        }
    }

    pub fn get_input(&self, scope: Serial) -> Option<Data> {
        self.find_scope(scope).map(|(_, scope)| scope.input.clone())
    }

    /// The variables of a scope, with shadowed ones after those that shadow them.
    pub fn get_variables(&self, scope: Serial) -> impl Iterator<Item = &Variable> {
        self.get_layers(scope).flat_map(|(_, variables)| variables.iter())
    }

    pub fn get_variable(&self, name: &str) -> Option<&Data> {
        let mut layers = self.get_layers(self.get_current_scope_serial());
        layers.find_map(|(_, variables)| variables.get(name)).map(|variable| &variable.value)
    }

    /// Where `set` puts a variable, and its value there.
    fn find_own_layer(&self, name: &str) -> (Layer, Option<&Data>) {
        let scope = self.get_current_scope_serial();
        let (layer, variables) = match &self.fiber.overlay {
            Some(own) if own.scope == scope && (own.is_isolated || own.variables.get(name).is_some()) => {
                (Layer::Overlay(self.id), Some(&own.variables))
            }
            _ => self
                .find_scope(scope)
                .map_or((Layer::CallScope(self.id), None), |(layer, scope)| (layer, Some(&scope.variables))),
        };
        (layer, variables.and_then(|variables| variables.get(name)).map(|variable| &variable.value))
    }

    /// The nearest layer that has the variable, or else the scope.
    fn find_holding_layer(&self, name: &str) -> Layer {
        let is_candidate = |(layer, variables): &(Layer, &Variables)| {
            variables.get(name).is_some() || !matches!(layer, Layer::Overlay(_))
        };
        let mut layers = self.get_layers(self.get_current_scope_serial());
        layers.find(is_candidate).map_or(Layer::CallScope(self.id), |(layer, _)| layer)
    }

    fn insert_variable(&mut self, name: Name, value: Data) {
        let variable = Variable { name, value, set_at: self.shared.state.serial, is_from_resume: self.fiber.is_retry };
        self.update_layer(self.find_own_layer(&variable.name).0, |variables| variables.insert(variable));
    }

    pub fn set_variable(&mut self, name: Name, value: Data) {
        self.mark_variable(&name, &value);
        self.insert_variable(name, value);
    }

    /// Takes the variables that a child fiber has set.
    pub fn adopt_variables(&mut self, variables: &Variables) {
        for variable in variables.iter().filter(|variable| !variable.is_error_variable()) {
            self.insert_variable(variable.name.clone(), variable.value.clone());
        }
    }

    /// Sets a variable to a value that the author computed. If that is its own list made longer, only the new part is stored.
    pub fn update_variable(&mut self, name: Name, value: Data) {
        let old_items = self
            .find_own_layer(&name)
            .1
            .and_then(|old| old.get_unparsed_json().map_or_else(|| old.as_array(), |_| None))
            .filter(|old| !old.is_empty());
        let new_items = old_items.and_then(|old| value.as_array()?.strip_prefix(old.as_slice()));
        match new_items.filter(|items| !items.is_empty()) {
            Some(items) => self.grow_variable(name, items.to_vec()),
            None => self.set_variable(name, value),
        }
    }

    /// Sets a variable to its own list with more items.
    pub fn grow_variable(&mut self, name: Name, items: Vec<Value>) {
        if self.find_own_layer(&name).1.is_none() {
            let list = self.get_variable(&name).cloned().unwrap_or_else(|| Value::Array(Vec::new()).into());
            self.set_variable(name.clone(), list);
        }
        self.extend_list(&name, items);
    }

    /// Sets a variable to its own map with these entries.
    pub fn merge_into_variable(&mut self, name: Name, entries: Map<String, Value>) {
        if self.find_own_layer(&name).1.is_none() {
            self.insert_variable(name.clone(), self.get_variable(&name).cloned().unwrap_or_default());
        }
        if self.may_mark() {
            self.mark_variable(&name, &Value::Object(entries.clone()).into());
        }
        let (set_at, is_from_resume) = (self.shared.state.serial, self.fiber.is_retry);
        self.update_layer(self.find_own_layer(&name).0, |variables| {
            if let Some(variable) = variables.get_mut(&name) {
                variable.value.merge(entries);
                (variable.set_at, variable.is_from_resume) = (set_at, is_from_resume);
            }
        });
    }

    /// Adds to a list, which concurrent items share.
    pub fn append_to_variable(&mut self, name: &Name, item: Data) -> Result<(), Failure> {
        match self.get_variable(name).map(|value| &**value) {
            Some(Value::Array(_)) => {}
            None | Some(Value::Null) => {
                let list = Variable::new(name.clone(), Value::Array(Vec::new()).into(), 0);
                self.update_layer(self.find_holding_layer(name), |variables| variables.insert(list));
            }
            Some(_) => {
                return Err(Failure::expression(format!(
                    "`append` needs a list, and the variable `{name}` is not one"
                )));
            }
        }
        self.extend_list(name, vec![item.into_value()]);
        Ok(())
    }

    fn extend_list(&mut self, name: &str, items: Vec<Value>) {
        if self.may_mark() {
            self.mark_variable(name, &Value::Array(items.clone()).into());
        }
        self.update_layer(self.find_holding_layer(name), |variables| {
            if let Some(variable) = variables.get_mut(name) {
                variable.value.extend(items);
            }
        });
    }

    /// Makes an error the latest one, for expressions and for the error variables.
    pub fn set_error(&mut self, error: Option<Arc<StepError>>) {
        if let Some(error) = &error {
            // Flows put the description in their own reports, where it could not be masked later.
            let description = self.shared.sensitive.masker.mask(error.get_full_text()).into_inner();
            self.insert_variable(ERROR_STEP.into(), Value::from(&*error.step).into());
            self.insert_variable(ERROR_DESCRIPTION.into(), Value::from(description).into());
        } else {
            self.update_layer(self.find_own_layer(ERROR_STEP).0, |variables| {
                variables.retain(|variable| !variable.is_error_variable());
            });
        }
        self.fiber.error = error;
    }
}
