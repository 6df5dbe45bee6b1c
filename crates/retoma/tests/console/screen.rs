//! A browser tab on a server of its own.

use crate::client::TOKEN;
use crate::harness::{Server, on_sqlite};
use crate::support::Sandbox;
use retoma_browser::{Browser, Context, Options, Session, Settings};
use retoma_testkit::wait_until;
use serde_json::{Value, json};
use std::sync::LazyLock;
use std::time::Duration;
use tokio::runtime::Runtime;

/// Only a broken test waits this out.
const TIMEOUT: Duration = Duration::from_secs(60);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static BROWSER: LazyLock<Browser> = LazyLock::new(|| Browser::new(Settings { headed: false, max_pages: 64 }));

pub struct Screen {
    session: Session,
    /// Where the browser finds the server.
    pub origin: String,
    pub options: Options,
    pub server: Server,
    pub sandbox: Sandbox,
}

impl Screen {
    pub fn signed_out(sandbox: Sandbox) -> Self {
        Self::new(Server::start(&sandbox), sandbox)
    }

    pub fn new(server: Server, sandbox: Sandbox) -> Self {
        let origin = format!("http://{}", server.address);
        Self { session: BROWSER.session(), origin, options: Options::default(), server, sandbox }
    }

    pub fn on(sandbox: Sandbox) -> Self {
        let screen = Self::signed_out(sandbox);
        screen.open("/language?language=en&then=/sign-in").open(&format!("/sign-in?token={TOKEN}"));
        screen
    }

    /// In the builder of a flow named `flow`.
    pub fn with_flow(text: &str) -> Self {
        let sandbox = on_sqlite();
        sandbox.write("flows/flow.yaml", text);
        let screen = Self::on(sandbox);
        screen.open("/flows/flow");
        screen
    }

    pub fn file(&self) -> String {
        std::fs::read_to_string(self.sandbox.path("flows/flow.yaml")).unwrap()
    }

    fn try_perform(&self, step: Value) -> Result<Value, retoma_model::Failure> {
        let directory = self.sandbox.path("");
        let deadline = Some(tokio::time::Instant::now() + TIMEOUT);
        let options = &self.options;
        let context =
            Context { options, deadline, directory: &directory, run_dir: &directory, log: &drop, mark: &drop };
        RUNTIME.block_on(self.session.perform(serde_json::from_value(step).unwrap(), &context))
    }

    #[track_caller]
    fn perform(&self, step: Value) -> Value {
        match self.try_perform(step.clone()) {
            Ok(value) => value,
            Err(failure) => panic!("{step}: {}\n{:?}", failure.text, self.try_perform(json!({"read": "body"}))),
        }
    }

    /// Acts once the page's scripts have run.
    #[track_caller]
    fn act(&self, step: Value) -> &Self {
        // A page that reloads itself fails the script.
        let get_state = || self.try_perform(json!({"eval": "document.readyState"}));
        wait_until("the page has loaded", || get_state().is_ok_and(|state| state == "complete"));
        self.perform(step);
        self
    }

    #[track_caller]
    pub fn open(&self, path: &str) -> &Self {
        self.perform(json!({"open": format!("{}{path}", self.origin)}));
        self
    }

    #[track_caller]
    pub fn click(&self, selector: &str) -> &Self {
        self.act(json!({"click": selector}))
    }

    #[track_caller]
    pub fn button(&self, text: &str) -> &Self {
        self.click(&format!("xpath=//*[self::button or self::a or self::summary][normalize-space()='{text}']"))
    }

    #[track_caller]
    pub fn press(&self, key: &str) -> &Self {
        self.act(json!({"press": key}))
    }

    #[track_caller]
    pub fn fill(&self, label: &str, value: &str) -> &Self {
        self.type_into(&labelled(label), value)
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, value: &str) -> &Self {
        self.act(json!({"fill": {selector: value}}))
    }

    #[track_caller]
    pub fn choose(&self, label: &str, option: &str) -> &Self {
        self.act(json!({"select": {labelled(label): option}}))
    }

    #[track_caller]
    pub fn value(&self, label: &str) -> Value {
        self.perform(json!({"read": labelled(label)}))
    }

    #[track_caller]
    pub fn has(&self, selector: &str) -> &Self {
        self.perform(json!({"wait_for": selector}));
        self
    }

    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        self.has(&format!("text={text}"))
    }

    #[track_caller]
    pub fn eval(&self, source: &str) -> Value {
        self.perform(json!({"eval": source}))
    }

    /// The text of each visible match. An option is visible if its menu is.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let source = "[...document.querySelectorAll(args.selector)]
            .filter(found => (found.closest('select') ?? found).checkVisibility())
            .map(found => found.textContent.trim())";
        serde_json::from_value(self.perform(json!({"eval": source, "args": {"selector": selector}}))).unwrap()
    }

    /// Opens the form of a step or a detour.
    #[track_caller]
    pub fn edit(&self, name: &str) -> &Self {
        self.click(&format!("xpath=//a[strong='{name}']")).has(&format!("xpath=//aside//h2[.='{name}']"))
    }

    /// Opens the form of a new step at the end of a list.
    #[track_caller]
    pub fn add(&self, list: &str, kind: &str) -> &Self {
        self.click(&format!("[data-list='{list}'] > :last-child > a")).click(&format!("[data-kind={kind}]"))
    }

    #[track_caller]
    pub fn review(&self) -> &Self {
        self.click("form .sticky .primary").has("#review[open]")
    }

    #[track_caller]
    pub fn confirm(&self) -> &Self {
        self.click("[data-confirm]").has("body:not(:has(#review[open]))")
    }

    #[track_caller]
    pub fn save(&self) -> &Self {
        self.review().confirm()
    }

    #[track_caller]
    pub fn run(&self) -> &Self {
        self.click("[data-open=start]").click("#start .primary").has("#timeline")
    }

    /// Waits until the account of the run's items has this count.
    #[track_caller]
    pub fn counts(&self, status: &str, count: u64) -> &Self {
        self.has(&format!("xpath=//nav[@class='account']/a[@data-status='{status}']/b[.='{count}']"))
    }

    /// Clicks, and says yes to the browser's own question.
    #[track_caller]
    pub fn click_and_accept(&self, selector: &str) -> &Self {
        self.act(json!({"click": selector, "dialog": "accept"}))
    }

    #[track_caller]
    pub fn upload(&self, selector: &str, file: &str) -> &Self {
        self.act(json!({"upload": {selector: file}}))
    }

    /// Waits, without reloading, until the run's page shows this status.
    #[track_caller]
    pub fn reaches(&self, status: &str) -> &Self {
        self.has(&format!("h1 [data-status={status}]"))
    }
}

fn labelled(label: &str) -> String {
    format!("label=\"{label}\"")
}
