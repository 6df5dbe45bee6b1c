//! Operates select2, Chosen and flatpickr.

use crate::agent::{Obstacle, World, as_script};
use crate::connection::Fault;
use crate::fields::type_at_once;
use crate::find::{Miss, Purpose, Search};
use crate::selector::quote_text;
use crate::step::Step;
use retoma_model::Failure;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const OPEN_OPTIONS: &str = ":is(.select2-container--open .select2-results__option:not(.select2-results__message), .chosen-with-drop .active-result)";

/// Closes the dropdown however the step ends, since it would cover the elements of later steps.
struct DropdownGuard<'a>(&'a World);

impl Drop for DropdownGuard<'_> {
    fn drop(&mut self) {
        drop(self.0.ask::<(), 0>("closeWidget", []));
    }
}

impl Step<'_> {
    /// Goes through the list as a person does, since its options may come from a server as it is searched.
    pub async fn select_in_widget(&mut self, selector: &str, world: &World, choices: &[String]) -> Result<(), Failure> {
        let mut search = Search::new(selector, Purpose::Select);
        let labels: Vec<String> =
            self.ask_until_ready(&mut search, world, "listMissingOptions", json!(choices)).await?;
        let option_name = format!("{selector}` and its option `…");
        let _guard = DropdownGuard(world);
        for label in labels {
            // A click would close a list that is open, as after a choice with `closeOnSelect: false`.
            if !world.ask("isWidgetOpen", []).await.unwrap_or(false) {
                // The first slot keeps the <select>.
                self.click_match(Search::new(selector, Purpose::Click).with_slot(1), 1).await?;
            }
            if world.ask("focusWidgetSearch", []).await.unwrap_or(false) {
                type_at_once(&self.window.channel()?, &label).await;
            }
            self.ask_until_ready::<()>(&mut search, world, "requireWidgetOption", json!(label)).await?;
            let option = format!("{OPEN_OPTIONS}:text-is({})", quote_text(&label));
            self.click_match(Search::new(&option, Purpose::Click).with_name(&option_name).with_slot(1), 1).await?;
        }
        let list_missing = || world.ask::<Vec<String>, 1>("listMissingOptions", [json!(choices)]);
        while list_missing().await.is_ok_and(|labels| !labels.is_empty()) {
            self.bear(&mut search, Miss::seeing("the list did not keep the option")).await?;
        }
        Ok(())
    }

    async fn ask_until_ready<T: DeserializeOwned>(
        &mut self,
        search: &mut Search<'_>,
        world: &World,
        command: &str,
        argument: Value,
    ) -> Result<T, Failure> {
        loop {
            match world.ask(command, [argument.clone()]).await {
                Ok(value) => return Ok(value),
                Err(Obstacle::Gone) => return Err(search.failure("the page replaced it")),
                Err(obstacle) => self.bear(search, obstacle.into()).await?,
            }
        }
    }
}

/// The inner error is why the calendar refuses the text.
pub async fn set_calendar(world: &World, slot: usize, text: &str) -> Result<Result<(), String>, Fault> {
    let (channel, node) = (&world.channel, world.find_held_node(slot).await?);
    let handle = channel.send("DOM.resolveNode", json!({"backendNodeId": node})).await?["object"]["objectId"].take();
    let source = as_script(include_str!("../js/calendar.js"));
    let call = json!({"objectId": handle, "functionDeclaration": source, "arguments": [{"value": text.trim()}], "returnByValue": true});
    let reply = channel.send("Runtime.callFunctionOn", call);
    channel.post("Runtime.releaseObject", json!({"objectId": handle}));
    let reply = reply.await?;
    let cause = reply.get("exceptionDetails").map(|_| "the page's script for the calendar threw an error");
    Ok(cause.or(reply["result"]["value"].as_str()).map_or(Ok(()), |cause| Err(cause.into())))
}
