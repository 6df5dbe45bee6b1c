//! Renders the fields of a trigger, which have no run yet.

use crate::{Engine, Result};
use retoma_flow::{Name, Names, Program, Root, Template};
use retoma_machine::build_js_scope;
use retoma_model::{Data, Failure};
use serde_json::json;
use std::time::Duration;
use tokio::time::Instant;

const TIMEOUT: Duration = Duration::from_secs(5);

pub struct TriggerScope<'a> {
    pub program: &'a Program,
    pub input: Data,
    pub request: Option<Data>,
    pub run_id: Option<&'a str>,
}

struct TriggerNames<'a>(&'a TriggerScope<'a>, Data);

impl Names for TriggerNames<'_> {
    fn root(&self, root: Root) -> Option<Data> {
        let Self(scope, secrets) = self;
        match root {
            Root::Input | Root::Message => Some(scope.input.clone()),
            Root::Request => scope.request.clone(),
            Root::Secrets => Some(secrets.clone()),
            Root::Run => Some(json!({"id": scope.run_id, "flow": scope.program.name()}).into()),
            _ => None,
        }
    }

    fn var(&self, name: &str) -> Option<Data> {
        self.0.program.flows[0].vars.iter().find(|(own, _)| **own == *name).map(|(_, value)| value.clone())
    }

    fn var_names(&self) -> Vec<Name> {
        self.0.program.flows[0].vars.iter().map(|(name, _)| name.clone()).collect()
    }
}

impl Engine {
    pub async fn render_trigger_field(
        &self,
        template: &Template,
        scope: &TriggerScope<'_>,
    ) -> Result<std::result::Result<Data, Failure>> {
        let names = TriggerNames(scope, self.vault.get_secrets(&scope.program.settings.secrets).await?);
        let mut answers = Vec::new();
        if !template.js.is_empty() {
            let (js_scope, deadline) = (build_js_scope(&names, &template.reads), Instant::now() + TIMEOUT);
            answers = self.scripts.evaluate(scope.program.name(), &template.js, false, &js_scope, deadline).await;
        }
        Ok(template.render(&names, &answers))
    }
}
