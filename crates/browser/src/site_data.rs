//! The cookies and storage of a window, as a named session keeps them.

use crate::agent::WORLD;
use crate::connection::Fault;
use crate::find::steady_frames;
use crate::window::Window;
use futures_util::future::join_all;
use retoma_model::lock;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// It fills only what is missing, so that it does not undo what the page has stored since.
const RESTORE_STORAGE: &str = "(saved) => { for (const [area, items] of Object.entries(saved[origin] ?? {})) for (const [key, value] of Object.entries(items)) if (self[area].getItem(key) === null) self[area].setItem(key, value) }";
const READ_STORAGE: &str = "[origin, {localStorage: {...localStorage}, sessionStorage: {...sessionStorage}}]";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteData {
    pub cookies: Vec<Cookie>,
    /// By origin, `localStorage` and `sessionStorage`.
    pub storage: Map<String, Value>,
}

/// As the DevTools protocol has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cookie {
    pub name: String,
    pub value: String,
    /// With a leading dot if subdomains get it too.
    pub domain: String,
    pub path: String,
    /// In Unix seconds. Negative for a cookie without an expiry.
    pub expires: f64,
    pub secure: bool,
    pub http_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_site: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_key: Option<Value>,
}

impl SiteData {
    pub fn apply_cookie_changes(&mut self, before: &[Cookie], after: &[Cookie]) {
        let is_same = |a: &Cookie, b: &Cookie| (&a.name, &a.domain, &a.path) == (&b.name, &b.domain, &b.path);
        let changed: Vec<_> = after.iter().filter(|cookie| !before.contains(cookie)).collect();
        let outdated: Vec<_> =
            before.iter().filter(|cookie| !after.contains(cookie)).chain(changed.iter().copied()).collect();
        self.cookies.retain(|cookie| outdated.iter().all(|other| !is_same(cookie, other)));
        self.cookies.extend(changed.into_iter().cloned());
    }
}

/// The storage that waits for a page of its origin, with the id of the script that restores it.
#[derive(Default)]
pub struct PendingStorage(Map<String, Value>, Option<Value>);

impl Window {
    pub async fn replace_cookies(&self, cookies: &[Cookie]) -> Result<(), Fault> {
        self.root().post("Storage.clearCookies", json!({"browserContextId": self.context}));
        self.root()
            .send("Storage.setCookies", json!({"browserContextId": self.context, "cookies": cookies}))
            .await
            .map(drop)
    }

    /// Each origin gets its storage before the scripts of its next page run.
    pub async fn restore_storage(&self, storage: Map<String, Value>) -> Result<(), Fault> {
        let Some(channel) = self.tabs.borrow().open.first().map(|tab| tab.channel.clone()) else { return Ok(()) };
        if let Some(identifier) = std::mem::take(&mut *lock(&self.pending_storage)).1 {
            channel.post("Page.removeScriptToEvaluateOnNewDocument", json!({"identifier": identifier}));
        }
        if !storage.is_empty() {
            let script = json!({"source": format!("({RESTORE_STORAGE})({})", json!(storage)), "worldName": WORLD});
            let identifier = channel.send("Page.addScriptToEvaluateOnNewDocument", script).await?["identifier"].take();
            *lock(&self.pending_storage) = PendingStorage(storage, Some(identifier));
        }
        Ok(())
    }

    /// All cookies, and the storage of the origins on show.
    pub async fn read_site_data(&self) -> Result<SiteData, Fault> {
        let cookies = self.root().send("Storage.getCookies", json!({"browserContextId": self.context}));
        let frames = self.front(steady_frames).unwrap_or_default();
        // A frame of another site has storage of its own under each top-level site.
        let own_frames = frames
            .iter()
            .filter(|lineage| lineage.last().is_some_and(|top| top.channel.session == lineage[0].channel.session));
        let replies = own_frames.map(|lineage| {
            let params =
                json!({"expression": READ_STORAGE, "uniqueContextId": *lineage[0].unique_id, "returnByValue": true});
            lineage[0].channel.send("Runtime.evaluate", params)
        });
        let entries = join_all(replies).await.into_iter().flatten().map(|mut reply| reply["result"]["value"].take());
        let storage: Map<_, _> =
            entries.filter_map(|entry| serde_json::from_value::<(String, Value)>(entry).ok()).collect();
        let mut pending = lock(&self.pending_storage).0.clone();
        if storage.keys().filter(|origin| pending.remove(*origin).is_some()).count() > 0 {
            self.restore_storage(pending).await?;
        }
        let cookies =
            serde_json::from_value(cookies.await?["cookies"].take()).map_err(|error| Fault(error.to_string()))?;
        Ok(SiteData { cookies, storage })
    }
}
