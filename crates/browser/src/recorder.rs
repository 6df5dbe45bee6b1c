//! Turns what `js/recorder.js` and the browser report into the steps of a flow.

use crate::agent::WORLD;
use crate::connection::Message;
use crate::navigate::remove_credentials;
use crate::text;
use crate::window::Window;
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;

const BINDING: &str = "retomaRecord";

pub fn create_binding_command() -> (&'static str, Value) {
    ("Runtime.addBinding", json!({"name": BINDING, "executionContextName": WORLD}))
}

#[derive(Default)]
pub struct Recorder {
    steps: Vec<Value>,
    /// The selectors of the password fields, in the order of their secrets.
    password_selectors: Vec<String>,
    /// True if the page itself has asked for the next document.
    is_navigation_requested: bool,
    dialog_type: String,
}

#[derive(Deserialize)]
struct Action {
    action: String,
    #[serde(default)]
    selector: String,
    #[serde(default)]
    value: Value,
}

fn name_secret(index: usize) -> String {
    if index == 0 { "PASSWORD".into() } else { format!("PASSWORD_{}", index + 1) }
}

/// A flow would take a brace for the start of a placeholder.
fn escape_braces(text: &str) -> String {
    text.replace('{', "{{ raw('{') }}")
}

impl Recorder {
    /// `first_frame` is the main frame of the first tab.
    pub fn apply(&mut self, Message { method, params, .. }: &Message, first_frame: &str) {
        match method.as_str() {
            "Runtime.bindingCalled" if params["name"] == BINDING => {
                serde_json::from_str(text(&params["payload"])).into_iter().for_each(|action| self.add_action(action))
            }
            "Page.frameRequestedNavigation"
                if params["frameId"] == first_frame && params["disposition"] == "currentTab" =>
            {
                self.is_navigation_requested = true
            }
            "Network.requestWillBeSent" if params["type"] == "Document" && params["frameId"] == first_frame => {
                if params.get("redirectResponse").is_none() && !std::mem::take(&mut self.is_navigation_requested) {
                    let url = format!("{}{}", text(&params["request"]["url"]), text(&params["request"]["urlFragment"]));
                    self.steps.push(json!({"open": escape_braces(&remove_credentials(&url))}));
                }
            }
            "Page.javascriptDialogOpening" => self.dialog_type = text(&params["type"]).into(),
            "Page.javascriptDialogClosed" if params["result"] == true => {
                match (self.steps.last_mut(), &*self.dialog_type) {
                    (Some(step), "confirm") => step["dialog"] = "accept".into(),
                    (Some(step), "prompt") => step["answer"] = escape_braces(text(&params["userInput"])).into(),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    pub fn add_download(&mut self) {
        if let Some(step) = self.steps.last_mut().filter(|step| step.get("click").is_some()) {
            *step = json!({"download": step["click"]});
        }
    }

    fn add_action(&mut self, Action { action, selector, value }: Action) {
        let selector = escape_braces(&selector);
        let (action, value) = match (action.as_str(), value) {
            ("password", _) => {
                let index = self.password_selectors.iter().position(|known| *known == selector).unwrap_or_else(|| {
                    self.password_selectors.push(selector.clone());
                    self.password_selectors.len() - 1
                });
                ("fill", format!("{{{{ secrets.{} }}}}", name_secret(index)).into())
            }
            (action, Value::String(text)) => (action, escape_braces(&text).into()),
            other => other,
        };
        let last = self.steps.last_mut();
        match (action, last) {
            ("fill" | "select", Some(step)) if step.get(action).is_some() => step[action][selector] = value,
            ("fill" | "select" | "upload", _) => self.steps.push(json!({action: {selector: value}})),
            ("press", _) => self.steps.push(json!({"press": value})),
            ("double_click", Some(step)) if step["click"] == selector => *step = json!({action: selector}),
            _ => self.steps.push(json!({action: selector})),
        }
    }
}

pub struct Recording(pub(crate) Arc<Window>);

impl Recording {
    /// The configs of `browser` steps.
    pub fn get_steps(&self) -> Vec<Value> {
        self.0.tabs.borrow().recorder.as_ref().map(|recorder| recorder.steps.clone()).unwrap_or_default()
    }

    pub fn list_secrets(&self) -> Vec<String> {
        (0..self.0.tabs.borrow().recorder.as_ref().map_or(0, |recorder| recorder.password_selectors.len()))
            .map(name_secret)
            .collect()
    }

    pub async fn wait_until_closed(&self) {
        self.0.until(|tabs| (tabs.open.is_empty() || tabs.crash().is_some()).then_some(())).await
    }

    pub fn to_yaml(&self) -> String {
        let secrets = self.list_secrets();
        let mut yaml =
            if secrets.is_empty() { String::new() } else { format!("secrets: [{}]\n\n", secrets.join(", ")) };
        yaml += "steps:\n";
        for step in self.get_steps() {
            let entries = step.as_object().into_iter().flatten();
            yaml += &match entries.clone().find_map(|(action, value)| Some((action, value.as_object()?))) {
                Some((action, fields)) => {
                    let lines: String = fields
                        .iter()
                        .map(|(selector, value)| {
                            format!("        {}: {}\n", quote_yaml(&json!(selector)), quote_yaml(value))
                        })
                        .collect();
                    format!("  - browser:\n      {action}:\n{lines}")
                }
                None => {
                    let pairs: Vec<_> = entries.map(|(key, value)| format!("{key}: {}", quote_yaml(value))).collect();
                    format!("  - browser: {{ {} }}\n", pairs.join(", "))
                }
            };
        }
        yaml
    }
}

/// Single quotes spare a selector its backslashes.
fn quote_yaml(value: &Value) -> String {
    match value.as_str().filter(|text| text.contains('"') && !text.contains(char::is_control)) {
        Some(text) => format!("'{}'", text.replace('\'', "''")),
        None => value.to_string(),
    }
}
