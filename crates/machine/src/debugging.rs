//! What a debugger may do to a run.

use crate::machine::Machine;
use crate::state::FiberId;
use retoma_flow::{Names, Program, StepId, Template};
use retoma_model::{Data, Failure};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::Arc;

impl Machine {
    /// From now on, the run pauses before these steps and at each error.
    pub fn set_breakpoints(&mut self, steps: HashSet<StepId>) {
        self.shared.cache.breakpoints = Some(steps);
    }

    /// The outermost loops skip every other item, also after a resume. Call it before the first poll.
    pub fn choose_item(&mut self, selector: String) {
        self.shared.state.chosen_item = Some(selector);
    }

    /// `{message, vars}` as a fiber sees them.
    pub fn inspect_fiber(&mut self, fiber: FiberId) -> Value {
        let inspected = self.shared.with_fiber(&self.program, fiber, |cx| {
            let names = cx.var_names().into_iter();
            let vars: Value = names.filter_map(|name| Some((name.to_string(), cx.var(&name)?.into_value()))).collect();
            json!({"message": *cx.fiber.message.data, "vars": vars})
        });
        inspected.unwrap_or_default()
    }

    /// `None` if the template needs JavaScript.
    pub fn render_in_fiber(&mut self, fiber: FiberId, template: &Template) -> Option<Result<Data, Failure>> {
        self.shared.with_fiber(&self.program, fiber, |cx| template.js.is_empty().then(|| template.render(cx, &[])))?
    }

    /// Goes on in an edited flow, if that has the same steps and hides the same data.
    pub fn replace_program(&mut self, edited: Arc<Program>) -> Result<(), String> {
        let (old, new) = (&self.program.settings, &edited.settings);
        if let Some(difference) =
            self.program.tree_difference(&edited).or_else(|| edited.tree_difference(&self.program))
        {
            return Err(format!("steps were added, removed or moved: {difference}"));
        } else if (&old.secrets, &old.sensitive, &old.gates, self.program.name())
            != (&new.secrets, &new.sensitive, &new.gates, edited.name())
        {
            return Err("`name`, `secrets`, `sensitive` or `gates` has changed".into());
        }
        self.shared.cache.scratch.values_mut().for_each(|scratch| scratch.answers.clear());
        self.program = edited;
        Ok(())
    }
}
