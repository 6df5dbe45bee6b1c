//! A session's part of the browser: a browser context, with cookies of its own, and the tabs in it.

use crate::connection::{Channel, Fault, Listener, Message};
use crate::options::{Login, Options};
use crate::process::Chromium;
use crate::recorder::Recorder;
use crate::relay::Relay;
use crate::site_data::PendingStorage;
use crate::tab::{Setup, Tab};
use crate::tabs::Tabs;
use crate::text;
use retoma_model::{ErrorKind, Failure, lock};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, watch};

/// Some states end by the clock, with no event to wake a waiter.
const RECHECK: Duration = Duration::from_millis(100);

pub struct Window {
    pub context: String,
    pub tabs: watch::Sender<Tabs>,
    pub relay: Relay,
    pub pending_storage: Mutex<PendingStorage>,
    login: Option<Login>,
    /// The requests that have been given the login. Asking again means that it is wrong.
    challenged_requests: Mutex<HashSet<String>>,
    chromium: Arc<Chromium>,
    _slot: OwnedSemaphorePermit,
}

impl Window {
    pub async fn create(
        chromium: Arc<Chromium>,
        slot: OwnedSemaphorePermit,
        options: Options,
    ) -> Result<Arc<Self>, Failure> {
        let root = chromium.channel.clone();
        let relay = Relay::start(&options).await?;
        let version = root.send("Browser.getVersion", json!({}));
        let created = root.send("Target.createBrowserContext", relay.get_context_params()).await;
        let created = created.map_err(|fault| Failure::new(ErrorKind::Browser, fault.0))?;
        let context = text(&created["browserContextId"]).to_owned();
        let setup: Setup = options.list_setup_commands(text(&version.await?["userAgent"])).into();
        let recorder = options.is_recording.then(Recorder::default);
        let tabs = watch::Sender::new(Tabs::new(root.clone(), context.clone(), setup.clone(), recorder));
        let (login, pending_storage, challenged_requests) = (options.auth, Mutex::default(), Mutex::default());
        let window =
            Arc::new(Self { context, tabs, relay, pending_storage, login, challenged_requests, chromium, _slot: slot });
        root.listen(Arc::<Self>::downgrade(&window));
        window.allow_downloads(false);
        root.send("Target.createTarget", json!({"url": "about:blank", "browserContextId": window.context})).await?;
        window.until(|tabs| tabs.crash().map(drop).or(tabs.front()?.main().world.as_ref().map(drop))).await;
        // A tab ignores the failures of its setup, so here it is sent again.
        for (method, params) in setup.iter() {
            let refusal = |fault: Fault| {
                Failure::new(ErrorKind::Browser, format!("the `browser` section is not valid: {}", fault.0))
            };
            window.channel()?.send(method, params.clone()).await.map_err(|fault| refusal(fault).permanent())?;
        }
        Ok(window)
    }

    fn answer_challenge(&self, params: &Value) {
        let (Some(Login { user, password }), challenge) = (&self.login, &params["authChallenge"]) else { return };
        let is_own = self.tabs.borrow().open.iter().any(|tab| tab.frames.contains_key(text(&params["frameId"])));
        if is_own
            && challenge["source"] != "Proxy"
            && self.relay.is_trusted(text(&challenge["origin"]))
            && lock(&self.challenged_requests).insert(text(&params["requestId"]).into())
        {
            let response = json!({"response": "ProvideCredentials", "username": user.0, "password": password.0});
            self.root().post(
                "Fetch.continueWithAuth",
                json!({"requestId": params["requestId"], "authChallengeResponse": response}),
            );
        }
    }

    pub fn root(&self) -> &Channel {
        &self.chromium.channel
    }

    pub fn has_page(&self) -> bool {
        let tabs = self.tabs.borrow();
        tabs.front().is_some() && tabs.crash().is_none()
    }

    /// Looks at the tab that steps act on.
    pub fn front<T>(&self, look: impl FnOnce(&Tab) -> T) -> Result<T, Failure> {
        self.tabs.borrow().front().map(look).ok_or_else(Failure::no_page)
    }

    pub fn channel(&self) -> Result<Channel, Failure> {
        self.front(|tab| tab.channel.clone())
    }

    pub async fn until<T>(&self, look: impl Fn(&Tabs) -> Option<T>) -> T {
        let mut changes = self.tabs.subscribe();
        loop {
            if let Some(found) = look(&changes.borrow_and_update()) {
                return found;
            }
            let _ = tokio::time::timeout(RECHECK, changes.changed()).await;
        }
    }

    /// Waits for a state of the front tab, which may be another tab by then.
    pub async fn until_front(&self, holds: impl Fn(&Tab) -> bool) -> Result<(), Failure> {
        self.until(|tabs| tabs.front().map_or(Some(Err(Failure::no_page())), |tab| holds(tab).then_some(Ok(())))).await
    }

    /// Where Chromium puts files, each under its download's id.
    pub fn downloads(&self) -> PathBuf {
        self.chromium.downloads.join(&self.context)
    }

    pub fn allow_downloads(&self, allow: bool) {
        let behavior = json!({
            "behavior": if allow { "allowAndName" } else { "deny" },
            "browserContextId": self.context,
            "downloadPath": self.downloads().to_string_lossy(),
            "eventsEnabled": true,
        });
        self.root().post("Browser.setDownloadBehavior", behavior);
    }
}

impl Listener for Window {
    fn on_event(&self, event: &Message) {
        if event.method == "Fetch.authRequired" {
            self.answer_challenge(&event.params);
        }
        self.relay.apply(event);
        self.tabs.send_if_modified(|tabs| tabs.apply(event));
    }

    fn on_close(&self, why: &str) {
        self.tabs.send_modify(|tabs| tabs.closed = Some(why.into()));
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.root().post("Target.disposeBrowserContext", json!({"browserContextId": self.context}));
        let _ = std::fs::remove_dir_all(self.downloads());
    }
}
