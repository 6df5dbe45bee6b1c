//! An action under way. It keeps what is needed to explain it, and to stop it, wherever it is cut short.

use crate::Context;
use crate::tabs::{DialogAnswer, Download};
use crate::window::Window;
use retoma_model::{ErrorKind, Failure, check_path};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use tokio::time::{Instant, timeout_at};

pub struct Step<'a> {
    pub window: &'a Window,
    pub context: &'a Context<'a>,
    /// The error if time ran out now.
    pub overdue: Failure,
    /// Input or a script may have reached the page.
    pub has_acted: bool,
    /// A navigation still under way at the end would be this step's own.
    pub may_navigate: bool,
    pub is_evaluating: bool,
    /// The selector that did not name one visible element at the last look, with its request.
    pub missed: Option<(String, Value)>,
    /// By the index of a handler, when it last clicked.
    pub handled_at: HashMap<usize, Instant>,
    /// The first of the agent's slots that the step does not need.
    pub free_slot: usize,
}

/// `None` if the deadline comes first.
pub async fn within<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) if deadline <= Instant::now() => None,
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

/// `None` if the deadline or a crash comes first.
pub async fn supervised<T>(deadline: Option<Instant>, window: &Window, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        _ = window.until(|tabs| tabs.crash()) => None,
        outcome = within(deadline, work) => outcome,
    }
}

pub fn file_failure(doing: &str, path: &Path, error: &std::io::Error) -> Failure {
    Failure::new(ErrorKind::File, format!("could not {doing} {}: {error}", path.display()))
}

/// A path as a step gives it: absolute, so that any later step finds the file.
pub fn path_value(path: &Path) -> Value {
    std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into()
}

impl<'a> Step<'a> {
    pub fn new(window: &'a Window, context: &'a Context<'a>, dialog_answer: DialogAnswer) -> Self {
        window.tabs.send_modify(|tabs| tabs.dialog_answer = Some(dialog_answer));
        let overdue = Failure::new(ErrorKind::Timeout, "ran out of time waiting for the page to answer");
        Self {
            window,
            context,
            overdue,
            has_acted: false,
            may_navigate: false,
            is_evaluating: false,
            missed: None,
            handled_at: HashMap::new(),
            free_slot: 0,
        }
    }

    pub fn waiting_for(&mut self, what: &str) {
        self.overdue = Failure::new(ErrorKind::Timeout, format!("ran out of time waiting for {what}"));
    }

    /// The deadline on the page's clock, so that a page that was busy drops what reaches it late.
    pub fn until(&self) -> Value {
        let on_clock = |deadline: Instant| {
            let moment = SystemTime::now().checked_add(deadline.saturating_duration_since(Instant::now()))?;
            u64::try_from(moment.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok()
        };
        self.context.deadline.and_then(on_clock).into()
    }

    pub fn resolve_path(&self, path: &str) -> Result<PathBuf, Failure> {
        check_path(path).map_err(|cause| Failure::new(ErrorKind::File, cause).permanent())?;
        Ok(self.context.directory.join(path))
    }

    pub fn close(&mut self) -> Result<(), Failure> {
        self.window.channel()?;
        self.window.tabs.send_modify(|tabs| tabs.close_from(tabs.open.len().saturating_sub(1)));
        Ok(())
    }

    pub fn conclude<T>(mut self, outcome: Option<Result<T, Failure>>) -> Result<T, Failure> {
        let crash = self.window.tabs.borrow().crash();
        let failure = match (outcome, crash) {
            (_, Some(crash)) => Failure::new(ErrorKind::Browser, crash),
            (Some(Ok(value)), None) => {
                self.may_navigate = false;
                return Ok(value);
            }
            (Some(Err(failure)), None) => failure,
            (None, None) => self.overdue.clone(),
        };
        Err(Failure { maybe_done: self.has_acted, ..failure })
    }

    fn stop_page(&self) {
        let _ = self.window.front(|tab| {
            if self.is_evaluating {
                // Nothing short of a new document ends a script's timers and promises.
                tab.channel.post("Runtime.terminateExecution", json!({}));
                let (method, params) = crate::navigate::reload_command(tab);
                tab.channel.post(method, params);
            } else if self.may_navigate && (tab.is_parsing || tab.frames.values().any(|frame| frame.is_leaving())) {
                tab.channel.post("Page.stopLoading", json!({}));
            }
        });
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        self.stop_page();
        let (mut notes, mut download) = (Vec::new(), Download::Unwanted);
        self.window.tabs.send_modify(|tabs| {
            tabs.dialog_answer = None;
            std::mem::swap(&mut notes, &mut tabs.notes);
            std::mem::swap(&mut download, &mut tabs.download);
        });
        crate::download::stop(self.window, download);
        notes.into_iter().for_each(self.context.log);
    }
}
