//! Fires cron triggers, each time once across all nodes.
//!
//! A compare-and-swap in the store decides whether a time fires. Any node then starts its run, with the time as the
//! run's key, so a crash between the two neither loses nor doubles it.

use crate::App;
use retoma_flow::Cron;
use retoma_model::{Millis, json_text};
use retoma_runtime::{Error, Result, RunRepository, StartRequest, Version};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// How soon a new or changed schedule is noticed.
const POLL: Millis = 500;
const RETRY: Millis = 1000;
/// A time that a running node comes to later than this was missed, as when its machine slept.
const LATEST: Millis = 60_000;

/// What the store holds for a flow.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Ledger {
    schedule: String,
    /// Every time up to this one has been dealt with.
    through: Millis,
    /// A time that fires, and whose run may not have been started yet.
    firing: Option<Millis>,
    last_run: Option<String>,
}

/// A ledger as it was read, which can be replaced only if no other node has changed it since.
struct Reading<'a> {
    repository: &'a RunRepository,
    name: String,
    stored: Option<String>,
}

impl<'a> Reading<'a> {
    async fn of(repository: &'a RunRepository, version: &Version) -> Result<(Self, Ledger)> {
        let name = format!("cron {}", version.program.name());
        let stored = repository.get_shared(&name).await?;
        let ledger = stored.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        Ok((Self { repository, name, stored }, ledger))
    }

    async fn replace(self, ledger: Ledger) -> Result<()> {
        self.repository.swap_shared(&self.name, self.stored.as_deref(), &json_text(&ledger)).await.map(drop)
    }
}

/// When to look at a version of a flow again, and what went wrong the last time.
#[derive(Default)]
struct Reminder {
    at: Millis,
    problem: Option<String>,
}

/// It never returns.
pub async fn keep_time(app: &App) {
    let engine = &app.engine;
    // A time just before this node came may be one that another is about to fire.
    let watching_since = engine.now().saturating_sub(POLL);
    let mut reminders = HashMap::<String, Reminder>::new();
    loop {
        let mut earlier = std::mem::take(&mut reminders);
        for version in app.flows.all().iter().filter_map(|file| file.version.as_ref()) {
            let mut reminder = earlier.remove(&version.name).unwrap_or_default();
            if reminder.at <= engine.now() {
                let next = match &version.program.settings.cron {
                    Some(cron) => Trigger { app, version, cron, watching_since }.catch_up().await,
                    None => end_schedule(&engine.repository, version).await.map(|()| Millis::MAX),
                };
                // A flow that cannot start is overdue all the same.
                let deadline = engine.check_deadline(&version.program).await;
                let next = next.and_then(|next| Ok(next.min(deadline?)));
                let problem = next.as_ref().err().map(Error::to_string);
                if problem.is_some() && problem != reminder.problem {
                    tracing::error!(flow = &**version.program.name(), problem, "cron is held up");
                }
                reminder = Reminder { at: next.unwrap_or(engine.now() + RETRY), problem };
            }
            reminders.insert(version.name.clone(), reminder);
        }
        let pause = reminders.values().map(|reminder| reminder.at.saturating_sub(engine.now())).fold(POLL, Millis::min);
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
}

/// A schedule that is taken out of its flow misses no times, so putting it back fires nothing.
async fn end_schedule(repository: &RunRepository, version: &Version) -> Result<()> {
    loop {
        let (reading, ledger) = Reading::of(repository, version).await?;
        if ledger.schedule.is_empty() {
            return Ok(());
        }
        reading.replace(Ledger { last_run: ledger.last_run, ..Ledger::default() }).await?;
    }
}

struct Trigger<'a> {
    app: &'a App,
    version: &'a Arc<Version>,
    cron: &'a Cron,
    watching_since: Millis,
}

impl Trigger<'_> {
    /// Deals with what is due, and gives the next time.
    async fn catch_up(&self) -> Result<Millis> {
        let (repository, schedule) = (&self.app.engine.repository, &self.cron.schedule);
        loop {
            let (reading, ledger) = Reading::of(repository, self.version).await?;
            let now = repository.now();
            let changed = if let Some(time) = ledger.firing {
                Ledger { firing: None, last_run: Some(self.start(time).await?), ..ledger }
            } else if ledger.schedule != schedule.text {
                Ledger { schedule: schedule.text.clone(), through: now, ..ledger }
            } else {
                let missed = if self.cron.makes_up_missed { 0 } else { self.watching_since.max(now - LATEST) };
                match schedule.next_after(ledger.through.max(missed)).unwrap_or(Millis::MAX) {
                    time if time > now => return Ok(time),
                    time => Ledger { through: now, firing: self.may_fire(&ledger).await?.then_some(time), ..ledger },
                }
            };
            reading.replace(changed).await?;
        }
    }

    async fn may_fire(&self, ledger: &Ledger) -> Result<bool> {
        let Some(last) = ledger.last_run.as_ref().filter(|_| !self.cron.may_overlap) else { return Ok(true) };
        match self.app.engine.repository.get_status(last).await {
            Ok(status) if status.is_live() => {
                tracing::info!(
                    flow = &**self.version.program.name(),
                    run = last,
                    "cron time skipped, since the last run is live"
                );
                Ok(false)
            }
            Ok(_) | Err(Error::NoSuchRun(_)) => Ok(true),
            Err(error) => Err(error),
        }
    }

    async fn start(&self, time: Millis) -> Result<String> {
        let request =
            StartRequest { input: json!({}).into(), key: Some(format!("cron {time}")), ..StartRequest::default() };
        Ok(self.app.scheduler.start(self.version.clone(), request, true).await?.id.to_string())
    }
}
