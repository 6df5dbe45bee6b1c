//! Runs a flow's own JavaScript in the page.

use crate::agent::as_script;
use crate::connection::Channel;
use crate::step::Step;
use crate::text;
use retoma_model::limits::{BODY_SIZE, parse_json};
use retoma_model::{ErrorKind, Failure};
use serde_json::{Value, json};

const HANDLES: &str = "retoma-eval";

impl Step<'_> {
    pub async fn evaluate(&mut self, source: &str, args: Value) -> Result<Value, Failure> {
        let channel = self.steady_page().await?;
        let function = compile(&channel, source).await?;
        self.waiting_for("the script to finish; the page was reloaded to stop it");
        let departure = self.depart()?;
        self.is_evaluating = true;
        let call = json!({
            "objectId": function,
            "functionDeclaration": as_script(include_str!("../js/evaluate.js")),
            "arguments": [{"value": args.to_string()}],
            "awaitPromise": true,
            "userGesture": true,
        });
        let reply = channel.send("Runtime.callFunctionOn", call).await;
        self.is_evaluating = false;
        self.waiting_for("the page to answer after the script");
        // Being answered, this also brings in the news of any navigation that the script began.
        let _ = channel.send("Runtime.releaseObjectGroup", json!({"objectGroup": HANDLES})).await;

        // A navigation fails the script that it overtakes. Stopping it would leave the new page without its scripts.
        self.may_navigate = reply.is_ok();
        let reply = reply?;
        let script_failure = |why: String| Failure::new(ErrorKind::Script, why);
        if let Some(thrown) = thrown(&reply) {
            return Err(script_failure(format!("the page script threw {thrown}")));
        }
        self.follow(&self.window.front(|tab| tab.id.clone()).unwrap_or_default(), &departure).await?;
        let result = text(&reply["result"]["value"]);
        if result.len() > BODY_SIZE.get() {
            return Err(script_failure(format!("the page script's result is larger than {BODY_SIZE}")));
        }
        parse_json(result.as_bytes())
            .map_err(|why| script_failure(format!("the page script's result is unusable: {why}")))
    }
}

/// Makes a function of the source, without running it: as an expression if it is one, else as a body.
async fn compile(channel: &Channel, source: &str) -> Result<Value, Failure> {
    let expression = source.trim_end().trim_end_matches(';');
    let mut problem = String::new();
    for function in [format!("async (args) => ({expression}\n)"), format!("async (args) => {{{source}\n}}")] {
        let mut reply =
            channel.send("Runtime.evaluate", json!({"expression": function, "objectGroup": HANDLES})).await?;
        match thrown(&reply) {
            Some(thrown) => problem = thrown,
            None => return Ok(reply["result"]["objectId"].take()),
        }
    }
    Err(Failure::new(ErrorKind::Script, format!("the page script is not valid: {problem}")).permanent())
}

fn thrown(reply: &Value) -> Option<String> {
    let exception = &reply.get("exceptionDetails")?["exception"];
    let described = exception["description"].as_str().or(exception["value"].as_str()).unwrap_or("an error");
    Some(described.lines().next().unwrap_or_default().into())
}
