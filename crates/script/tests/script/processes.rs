//! The life of worker processes, as `/proc` shows it.

use crate::support::*;
use futures_util::future::join_all;
use retoma_model::{ErrorKind, Scope};
use retoma_script::{Job, Ran, Scripts};
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use std::path::PathBuf;
use std::time::Duration;
use tempfile::TempDir;

const ENGINE_FLAG: &str = "--stuck-engine";

/// Lets a test start an engine that it can kill.
pub fn act_as_engine_if_asked() {
    if let [_, flag, executable] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == ENGINE_FLAG
    {
        block_on(Scripts::new(executable.into()).run("test", &[job(STUCK)], &Scope::default(), Some(far())));
        std::process::exit(1);
    }
}

/// A pool whose executable has a path of its own, which tells its workers from all others.
struct Watched {
    scripts: Scripts,
    executable: PathBuf,
    _directory: TempDir,
}

impl Watched {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let executable = directory.path().join("worker");
        std::os::unix::fs::symlink(std::env::current_exe().unwrap(), &executable).unwrap();
        Self { scripts: Scripts::new(executable.clone()), executable, _directory: directory }
    }

    async fn run(&self, group: &str, job: Job) -> Ran {
        self.scripts.run(group, &[job], &Scope::default(), Some(far())).await.remove(0)
    }

    fn workers(&self) -> Vec<Pid> {
        let ids =
            std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let is_ours = |pid: &Pid| proc_file(*pid, "cmdline").split('\0').next() == self.executable.to_str();
        ids.filter_map(Pid::from_raw).filter(is_ours).collect()
    }

    /// Waits until a worker has used so much CPU time that it must be in its script.
    async fn stuck_worker(&self) -> Pid {
        let ticks = |pid| proc_file(pid, "stat").split(' ').nth(13).and_then(|ticks| ticks.parse::<u32>().ok());
        eventually(|| self.workers().into_iter().find(|&pid| ticks(pid) > Some(10))).await
    }

    async fn until_workers(&self, count: usize) {
        eventually(|| (self.workers().len() == count).then_some(())).await;
    }
}

fn proc_file(pid: Pid, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{}/{name}", pid.as_raw_nonzero())).unwrap_or_default()
}

async fn eventually<T>(look: impl Fn() -> Option<T>) -> T {
    let deadline = far();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(tokio::time::Instant::now() < deadline, "it never happened");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

trials![
    a_worker_starts_when_needed_is_reused_and_retires,
    a_worker_has_no_environment_and_ignores_polite_signals,
    a_script_runs_again_when_its_worker_was_killed,
    a_frozen_worker_is_killed_at_the_timeout,
    dropping_the_future_ends_only_its_script,
    a_stuck_worker_dies_with_its_engine,
    stuck_scripts_starve_no_other_group,
    waiting_for_a_worker_does_not_count_against_a_timeout,
    a_missing_executable_is_a_failure,
];

async fn a_worker_starts_when_needed_is_reused_and_retires() {
    let pool = Watched::new();
    assert_eq!(pool.workers(), []);
    pool.scripts.warm();
    pool.until_workers(1).await;
    let warmed = pool.workers();
    assert!(pool.run("a", job("")).await.result.is_ok());
    assert_eq!(pool.workers(), warmed);
    pool.until_workers(0).await;
}

async fn a_worker_has_no_environment_and_ignores_polite_signals() {
    let pool = Watched::new();
    pool.run("a", job("")).await;
    let worker = pool.workers()[0];
    assert!(proc_file(worker, "environ").split_terminator('\0').all(|pair| pair.starts_with("TZ=")));
    assert_ne!(getpgid(Some(worker)).unwrap(), getpgrp());
    for signal in [Signal::INT, Signal::TERM] {
        kill_process(worker, signal).unwrap();
    }
    assert!(pool.run("a", job("")).await.result.is_ok());
    assert_eq!(pool.workers(), [worker]);
}

async fn a_script_runs_again_when_its_worker_was_killed() {
    let pool = Watched::new();
    pool.run("a", job("")).await;
    kill_process(pool.workers()[0], Signal::KILL).unwrap();
    assert!(pool.run("a", job("")).await.result.is_ok());
}

async fn a_frozen_worker_is_killed_at_the_timeout() {
    let pool = Watched::new();
    pool.run("a", job("")).await;
    kill_process(pool.workers()[0], Signal::STOP).unwrap();
    assert_eq!(pool.run("a", job_within(STUCK, 10)).await.result.unwrap_err().kind, ErrorKind::Timeout);
    pool.until_workers(0).await;
}

async fn dropping_the_future_ends_only_its_script() {
    let pool = Watched::new();
    let mut cancelled = Box::pin(pool.run("a", job(STUCK)));
    let worker = tokio::select! {
        ran = &mut cancelled => panic!("{ran:?}"),
        worker = pool.stuck_worker() => worker,
    };
    let cancel = async {
        pool.until_workers(2).await;
        drop(cancelled);
        eventually(|| proc_file(worker, "stat").is_empty().then_some(())).await;
    };
    let other = pool.run("a", job("for (const end = Date.now() + 300; Date.now() < end;);"));
    assert!(tokio::join!(other, cancel).0.result.is_ok());
}

async fn a_stuck_worker_dies_with_its_engine() {
    let pool = Watched::new();
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let mut engine = command.arg(ENGINE_FLAG).arg(&pool.executable).spawn().unwrap();
    pool.stuck_worker().await;
    engine.kill().unwrap();
    engine.wait().unwrap();
    pool.until_workers(0).await;
}

async fn stuck_scripts_starve_no_other_group() {
    let pool = Watched::new();
    let share = std::thread::available_parallelism().unwrap().get().max(8);
    let others = async {
        pool.until_workers(share).await;
        pool.run("other", job("")).await
    };
    tokio::select! {
        ran = join_all((0..share * 10).map(|_| pool.run("stuck", job(STUCK)))) => panic!("{ran:?}"),
        ran = others => assert!(ran.result.is_ok()),
    }
}

async fn waiting_for_a_worker_does_not_count_against_a_timeout() {
    let pool = Watched::new();
    let share = std::thread::available_parallelism().unwrap().get().max(8);
    let ahead = join_all((0..share).map(|_| pool.run("a", job_within(STUCK, 1500))));
    let (_, queued) = tokio::join!(biased; ahead, pool.run("a", job_within("", 900)));
    assert!(queued.result.is_ok(), "{queued:?}");
}

async fn a_missing_executable_is_a_failure() {
    let pool = Watched::new();
    std::fs::remove_file(&pool.executable).unwrap();
    assert!(pool.run("a", job("")).await.result.unwrap_err().text.contains("worker process"));
}
