//! Calls into `js/agent.js`, which runs in every frame.

use crate::connection::{Channel, Fault};
use crate::text;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::sync::{Arc, LazyLock};

pub const WORLD: &str = "retoma";

pub static SOURCE: LazyLock<String> = LazyLock::new(|| {
    let modules = [
        include_str!("../js/text.js"),
        include_str!("../js/roles.js"),
        include_str!("../js/selectors.js"),
        include_str!("../js/usable.js"),
        include_str!("../js/guard.js"),
        include_str!("../js/values.js"),
        include_str!("../js/tables.js"),
        include_str!("../js/widgets.js"),
        include_str!("../js/suggestions.js"),
        include_str!("../js/evidence.js"),
        include_str!("../js/recorder.js"),
        include_str!("../js/agent.js"),
    ];
    format!("(() => {{ 'use strict';\n{}}})()", as_script(&modules.concat()))
});

/// Chromium injects only classic scripts, so the modules lose their imports and exports and share one scope.
pub fn as_script(modules: &str) -> String {
    // Each new document parses the script, so whole lines of comment go too.
    let is_comment = |line: &str| {
        line.starts_with("//") || line.starts_with('*') || line.starts_with("/**") && !line.contains("*/ ")
    };
    let lines = modules.lines().map(str::trim_start).filter(|line| !line.starts_with("import ") && !is_comment(line));
    lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
}

/// Why the agent did not do as asked.
#[derive(Debug)]
pub enum Obstacle {
    /// What was seen instead; it may pass.
    NotYet(String),
    /// Waiting cannot help.
    Never(String),
    /// The document is no more.
    Gone,
}

impl From<Fault> for Obstacle {
    fn from(_: Fault) -> Self {
        Self::Gone
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer<T> {
    Done(T),
    NotYet(String),
    Never(String),
}

/// The agent's isolated world in one document.
#[derive(Clone)]
pub struct World {
    pub channel: Channel,
    pub frame: Arc<str>,
    /// Unlike `id`, never reused by another process, so a call cannot land in the next document.
    pub unique_id: Arc<str>,
    id: u64,
}

impl World {
    pub fn new(channel: Channel, context: &Value) -> Self {
        Self {
            channel,
            frame: text(&context["auxData"]["frameId"]).into(),
            unique_id: text(&context["uniqueId"]).into(),
            id: context["id"].as_u64().unwrap_or_default(),
        }
    }

    /// Sends at once, like [`Channel::send`].
    pub fn ask<T: DeserializeOwned, const N: usize>(
        &self,
        command: &str,
        arguments: [Value; N],
    ) -> impl Future<Output = Result<T, Obstacle>> + use<T, N> {
        self.call(command, arguments.map(|value| json!({"value": value})))
    }

    /// Asks about the element that holds one of this document's frames.
    pub async fn ask_of_owner<T: DeserializeOwned>(
        &self,
        command: &str,
        frame: &str,
        more: Value,
    ) -> Result<T, Obstacle> {
        let owner = self.channel.send("DOM.getFrameOwner", json!({"frameId": frame})).await?;
        let node = json!({"backendNodeId": owner["backendNodeId"], "executionContextId": self.id});
        let resolved = self.channel.send("DOM.resolveNode", node).await?;
        let handle = json!({"objectId": resolved["object"]["objectId"]});
        let answer = self.call(command, [handle.clone(), json!({"value": more})]);
        self.channel.post("Runtime.releaseObject", handle);
        answer.await
    }

    /// The browser's id of an element that the agent holds.
    pub async fn find_held_node(&self, slot: usize) -> Result<Value, Fault> {
        let params = json!({"expression": format!("retoma.held[{slot}]"), "uniqueContextId": *self.unique_id});
        let handle = json!({"objectId": self.channel.send("Runtime.evaluate", params).await?["result"]["objectId"]});
        let described = self.channel.send("DOM.describeNode", handle.clone());
        self.channel.post("Runtime.releaseObject", handle);
        Ok(described.await?["node"]["backendNodeId"].take())
    }

    fn call<T: DeserializeOwned, const N: usize>(
        &self,
        command: &str,
        arguments: [Value; N],
    ) -> impl Future<Output = Result<T, Obstacle>> + use<T, N> {
        let arguments: Vec<_> = [json!({"value": command})].into_iter().chain(arguments).collect();
        let reply = self.channel.send(
            "Runtime.callFunctionOn",
            json!({
                "functionDeclaration": "retoma.answer",
                "uniqueContextId": *self.unique_id,
                "arguments": arguments,
                "returnByValue": true,
                "awaitPromise": true,
            }),
        );
        async {
            match serde_json::from_value(reply.await?["result"]["value"].take()) {
                Ok(Answer::Done(value)) => Ok(value),
                Ok(Answer::NotYet(seen)) => Err(Obstacle::NotYet(seen)),
                Ok(Answer::Never(why)) => Err(Obstacle::Never(why)),
                // The world exists a moment before the agent does.
                Err(_) => Err(Obstacle::Gone),
            }
        }
    }
}
