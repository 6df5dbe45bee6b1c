//! Variables: those of the flow, of each call, and those private to an item.

use super::{Serial, is_default};
use retoma_flow::{Flow, Name};
use retoma_model::Data;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const ROOT_SCOPE: Serial = 0;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    pub name: Name,
    pub value: Data,
    /// The latest serial when it was set, which tells whether that was during a given iteration.
    pub set_at: Serial,
    /// Set by an operator or by a retried item. Retried items see it in place of its value at the end of their batch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_from_resume: bool,
}

impl Variable {
    pub fn new(name: Name, value: Data, set_at: Serial) -> Self {
        Self { name, value, set_at, is_from_resume: false }
    }
}

/// In the order first set. Flows have few, so a list is faster than a map.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Variables(Vec<Variable>);

impl Variables {
    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.0.iter().find(|variable| &*variable.name == name)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Variable> {
        self.0.iter_mut().find(|variable| &*variable.name == name)
    }

    pub fn insert(&mut self, variable: Variable) {
        match self.get_mut(&variable.name) {
            Some(existing) => *existing = variable,
            None => self.0.push(variable),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Variable> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Variable> {
        self.0.iter_mut()
    }

    pub fn retain(&mut self, predicate: impl FnMut(&Variable) -> bool) {
        self.0.retain(predicate);
    }
}

impl FromIterator<Variable> for Variables {
    /// Of two variables with one name, the first is kept.
    fn from_iter<I: IntoIterator<Item = Variable>>(all: I) -> Self {
        all.into_iter().fold(Self::default(), |mut variables, variable| {
            if variables.get(&variable.name).is_none() {
                variables.0.push(variable);
            }
            variables
        })
    }
}

/// The input and variables of the main flow, or of one call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    /// [`ROOT_SCOPE`], or the serial of the call's frame.
    pub serial: Serial,
    pub input: Data,
    pub variables: Variables,
}

impl Scope {
    pub fn new(serial: Serial, flow: &Flow, input: Data) -> Self {
        let mut variables = Variables::default();
        variables.insert(Variable::new("processName".into(), Value::from(&*flow.name).into(), 0));
        flow.vars.iter().for_each(|(name, value)| variables.insert(Variable::new(name.clone(), value.clone(), 0)));
        Self { serial, input, variables }
    }
}

/// Variables that shadow those of a scope, for one item.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overlay {
    pub scope: Serial,
    pub variables: Variables,
    /// If true, every variable that the item sets goes here. If false, only those that are here already.
    pub is_isolated: bool,
}
