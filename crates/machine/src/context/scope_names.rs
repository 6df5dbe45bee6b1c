//! What a template sees outside any step: a label, or the key of a batch that has stopped.

use super::RunContext;
use crate::state::Scope;
use retoma_flow::{Name, Names, Root};
use retoma_model::Data;

pub struct ScopeNames<'a>(pub &'a Scope, pub &'a RunContext);

impl Names for ScopeNames<'_> {
    fn root(&self, root: Root) -> Option<Data> {
        match root {
            Root::Input => Some(self.0.input.clone()),
            Root::Secrets => Some(self.1.secrets.clone()),
            Root::Run => Some(self.1.run.clone()),
            _ => None,
        }
    }

    fn var(&self, name: &str) -> Option<Data> {
        self.0.variables.get(name).map(|variable| variable.value.clone())
    }

    fn var_names(&self) -> Vec<Name> {
        self.0.variables.iter().map(|variable| variable.name.clone()).collect()
    }
}
