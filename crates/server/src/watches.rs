//! Keeps a task running for each `file` and `mail` trigger of the served flows.

use crate::App;
use crate::supervisor::supervise;
use retoma_model::lock;
use retoma_runtime::{Version, Watcher};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::task::JoinSet;

/// How soon a new or changed trigger is noticed.
const RELOAD_INTERVAL: Duration = Duration::from_millis(300);
/// A server may lock an account that keeps failing to log in.
const MAX_BACKOFF: Duration = Duration::from_secs(900);

/// Why the last poll of a trigger has failed, by version and index.
#[derive(Default)]
pub struct WatchProblems(Mutex<BTreeMap<(String, usize), String>>);

impl WatchProblems {
    /// Each trigger of a version that polls, with its problem.
    pub fn list(&self, version: &Version) -> Vec<(&'static str, Option<String>)> {
        let (problems, watches) = (lock(&self.0), version.program.settings.watches.iter().enumerate());
        watches.map(|(index, (kind, _))| (*kind, problems.get(&(version.name.clone(), index)).cloned())).collect()
    }
}

/// It never returns. Dropping it stops every poll.
pub async fn keep_watching(app: &Arc<App>) {
    let mut tasks = HashMap::<String, JoinSet<()>>::new();
    loop {
        let mut earlier = std::mem::take(&mut tasks);
        let versions = app.flows.all().into_iter().filter_map(|file| file.version.clone());
        for version in versions.filter(|version| !version.program.settings.watches.is_empty()) {
            let start = |index| {
                let (app, version) = (app.clone(), version.clone());
                async move { supervise("watch", || keep_polling(&app, &version, index)).await }
            };
            let running = earlier
                .remove(&version.name)
                .unwrap_or_else(|| (0..version.program.settings.watches.len()).map(start).collect());
            tasks.insert(version.name.clone(), running);
        }
        drop(earlier);
        lock(&app.watch_problems.0).retain(|(version, _), _| tasks.contains_key(version));
        tokio::time::sleep(RELOAD_INTERVAL).await;
    }
}

async fn keep_polling(app: &App, version: &Arc<Version>, index: usize) {
    let mut watcher = Watcher::new(app.engine.clone(), app.scheduler.clone(), version.clone(), index);
    let (key, kind, mut failure_count) = ((version.name.clone(), index), version.program.settings.watches[index].0, 0);
    loop {
        match watcher.poll().await.map_err(|error| error.to_string()) {
            Ok(()) => (failure_count, _) = (0, lock(&app.watch_problems.0).remove(&key)),
            Err(problem) => {
                failure_count += 1;
                if lock(&app.watch_problems.0).insert(key.clone(), problem.clone()).as_ref() != Some(&problem) {
                    tracing::error!(flow = &**version.program.name(), trigger = kind, problem, "a trigger is held up");
                }
            }
        }
        let backoff = (watcher.interval * (1 << failure_count.min(4))).min(MAX_BACKOFF);
        tokio::time::sleep(watcher.interval.max(backoff)).await;
    }
}
