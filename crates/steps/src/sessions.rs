//! Named sessions: cookies and storage that the vault keeps between runs, for pages and for `http` steps.

use crate::Call;
use retoma_browser::{NamedSession, SiteData};
use retoma_model::{ErrorKind, Failure, Millis, json_text, lock};
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A site's storage may be a cache of any size.
const MAX_SESSION_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
struct StoredSession {
    expires_at: Millis,
    data: SiteData,
}

fn get_time() -> Millis {
    jiff::Timestamp::now().as_millisecond() as Millis
}

fn get_vault_name(session: &NamedSession) -> String {
    format!("session {}", session.get_name())
}

pub async fn load(session: &NamedSession, call: &Call<'_>) -> Result<SiteData, Failure> {
    session.get_lifetime().map_err(Failure::expression)?;
    let unreadable =
        |cause| Failure::new(ErrorKind::File, format!("cannot read the session `{}`: {cause}", session.get_name()));
    let text = call.services.vault.get(&get_vault_name(session)).await.map_err(unreadable)?;
    let stored = text.and_then(|text| serde_json::from_str::<StoredSession>(&text).ok());
    Ok(stored.filter(|stored| stored.expires_at > get_time()).map(|stored| stored.data).unwrap_or_default())
}

/// The step's work is done, so a failure here costs only another login, and is logged.
pub async fn update(session: &NamedSession, call: &Call<'_>, change: impl FnOnce(&mut SiteData)) {
    let _guard = call.services.session_lock.lock().await;
    let save = async {
        let (mut data, lifetime) =
            (load(session, call).await.map_err(|failure| failure.text)?, session.get_lifetime()?);
        change(&mut data);
        let text = json_text(&StoredSession { expires_at: get_time() + lifetime, data });
        if text.len() > MAX_SESSION_BYTES {
            return Err(format!("it is larger than {MAX_SESSION_BYTES} bytes"));
        }
        call.services.vault.put(&get_vault_name(session), &text, Some(Duration::from_millis(lifetime))).await
    };
    if let Err(cause) = save.await {
        (call.log)(format!("the session `{}` was not saved: {cause}", session.get_name()));
    }
}

/// A new page gets the session, and an open one the cookies that an `http` step has changed.
pub async fn load_into_page(call: &Call<'_>, opens: bool) -> Result<(), Failure> {
    let (Some(session), browser) = (&call.browser_options.session, &call.session.browser) else { return Ok(()) };
    let has_new_cookies = call.session.has_new_cookies.swap(false, Relaxed);
    if if browser.has_page() { has_new_cookies } else { opens } {
        let data = load(session, call).await?;
        *lock(&call.session.site_data) = data.clone();
        browser.restore_site_data(data).await?;
    }
    Ok(())
}

/// Saves only what the page has changed, so that it does not undo the login of another run or worker.
pub async fn save_from_page(call: &Call<'_>) {
    let Some(session) = call.browser_options.session.as_ref().filter(|_| !call.session.has_new_cookies.load(Relaxed))
    else {
        return;
    };
    let Some(SiteData { cookies, mut storage }) = call.session.browser.read_site_data().await else { return };
    let earlier_cookies = {
        let mut known = lock(&call.session.site_data);
        storage.retain(|origin, items| known.storage.insert(origin.clone(), items.clone()).as_ref() != Some(items));
        std::mem::replace(&mut known.cookies, cookies.clone())
    };
    if !storage.is_empty() || cookies != earlier_cookies {
        let change = |data: &mut SiteData| {
            data.apply_cookie_changes(&earlier_cookies, &cookies);
            data.storage.extend(storage);
        };
        update(session, call, change).await;
    }
}
