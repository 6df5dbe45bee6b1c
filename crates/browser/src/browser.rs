//! One Chromium for all runs: started on demand, ended when idle, and shared out in a bounded number of slots.

use crate::Session;
use crate::process::{self, Chromium};
use retoma_model::{ErrorKind, Failure, lock};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Long enough to spare a stream of short runs a browser start each.
const IDLE_SECONDS: u32 = 3;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Shows the browser's windows.
    pub headed: bool,
    /// How many sessions may have a page open at once. Others wait for a slot, within their deadline.
    pub max_pages: usize,
}

#[derive(Clone)]
pub struct Browser(Arc<Shared>);

struct Shared {
    headed: bool,
    slots: Arc<Semaphore>,
    running: Mutex<Option<Arc<Chromium>>>,
    /// Catches a session that came and went between two checks for idleness.
    was_wanted: AtomicBool,
}

impl Browser {
    /// Starts nothing yet.
    pub fn new(settings: Settings) -> Self {
        let slots = Arc::new(Semaphore::new(settings.max_pages.clamp(1, Semaphore::MAX_PERMITS)));
        Self(Arc::new(Shared { headed: settings.headed, slots, running: Mutex::default(), was_wanted: false.into() }))
    }

    /// Looks at `RETOMA_BROWSER`, then on `PATH`, then in the usual places. The error says how to install one.
    pub fn locate() -> Result<PathBuf, String> {
        process::locate()
    }

    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// Ends Chromium now, and returns when its processes and profile are gone.
    pub async fn shut_down(&self) {
        let running = lock(&self.0.running).clone();
        if let Some(chromium) = running {
            chromium.end().await;
        }
    }

    pub(crate) async fn slot(&self) -> OwnedSemaphorePermit {
        self.0.slots.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    pub(crate) fn chromium(&self) -> Result<Arc<Chromium>, Failure> {
        let mut running = lock(&self.0.running);
        self.0.was_wanted.store(true, Ordering::Relaxed);
        if let Some(chromium) = running.as_ref().filter(|chromium| chromium.is_up()) {
            return Ok(chromium.clone());
        }
        let program = Self::locate().map_err(|why| Failure::new(ErrorKind::Browser, why).permanent())?;
        let chromium = Chromium::start(&program, self.0.headed).map(Arc::new).map_err(|error| {
            Failure::new(ErrorKind::Browser, format!("could not start {}: {error}", program.display()))
        })?;
        tokio::spawn(end_when_idle(Arc::downgrade(&self.0), Arc::downgrade(&chromium)));
        Ok(running.insert(chromium).clone())
    }
}

async fn end_when_idle(shared: Weak<Shared>, chromium: Weak<Chromium>) {
    let mut idle_seconds = 0;
    while idle_seconds < IDLE_SECONDS {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (Some(shared), Some(chromium)) = (shared.upgrade(), chromium.upgrade()) else { return };
        // Under this lock no session can take the browser up.
        let _running = lock(&shared.running);
        // With no session, only this task and `running` hold it.
        let is_unused = !shared.was_wanted.swap(false, Ordering::Relaxed) && Arc::strong_count(&chromium) <= 2;
        idle_seconds = if is_unused { idle_seconds + 1 } else { 0 };
        if idle_seconds == IDLE_SECONDS {
            chromium.ask_to_end();
        }
    }
}
