//! Lets a test perform steps one line at a time, on a Chromium that the tests share.

use crate::site::{Reply, Site, html};
use retoma_browser::{Browser, Context, Options, Session, Settings};
use retoma_model::PageAction;
use retoma_model::{ErrorKind, Failure};
use serde_json::{Value, json};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::time::Instant;

/// For what should happen: only a broken test waits this out.
pub const AMPLE: Duration = Duration::from_secs(30);
/// For what should not.
pub const BRIEF: Duration = Duration::from_millis(300);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static BROWSER: LazyLock<Browser> = LazyLock::new(|| browser(64));

pub fn browser(max_pages: usize) -> Browser {
    Browser::new(Settings { headed: false, max_pages })
}

pub struct Run {
    pub session: Session,
    pub options: Options,
    pub directory: TempDir,
    pub logged: Mutex<Vec<String>>,
    pub marked: Mutex<Vec<String>>,
}

/// A run with this page open.
pub fn page(body: &str) -> Run {
    visit(vec![("/", html(body))]).0
}

/// A run with the site's `/` open.
pub fn visit(routes: Vec<(&'static str, Reply)>) -> (Run, Site) {
    let (run, site) = (Run::new(), Site::serve(routes));
    run.ok(json!({"open": site.url("/")}));
    (run, site)
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + AMPLE;
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_failure(failure: &Failure, kind: ErrorKind, says: &str) {
    assert!(failure.kind == kind && failure.text.contains(says), "expected {kind:?} saying `{says}`: {failure:?}");
}

impl Run {
    pub fn new() -> Self {
        Self::on(&BROWSER)
    }

    pub fn on(browser: &Browser) -> Self {
        let (logged, marked) = Default::default();
        Self {
            session: browser.session(),
            options: Options::default(),
            directory: TempDir::new().unwrap(),
            logged,
            marked,
        }
    }

    pub fn with_context<T>(&self, time: Duration, work: impl AsyncFnOnce(&Context<'_>) -> T) -> T {
        RUNTIME.block_on(work(&Context {
            options: &self.options,
            deadline: Some(Instant::now() + time),
            directory: self.directory.path(),
            run_dir: &self.directory.path().join("run"),
            log: &|line| self.logged.lock().unwrap().push(line),
            mark: &|value| self.marked.lock().unwrap().push(value),
        }))
    }

    pub fn within(&self, time: Duration, step: Value) -> Result<Value, Failure> {
        fn sendable<F: Send>(future: F) -> F {
            future
        }
        let config = serde_json::from_value(step).unwrap();
        self.with_context(time, async |context| sendable(self.session.perform(config, context)).await)
    }

    #[track_caller]
    pub fn ok(&self, step: Value) -> Value {
        self.within(AMPLE, step).unwrap()
    }

    #[track_caller]
    pub fn read(&self, selector: &str) -> Value {
        self.ok(json!({"read": selector}))
    }

    #[track_caller]
    pub fn eval(&self, source: &str) -> Value {
        self.ok(json!({"eval": source}))
    }

    /// For a step that fails without waiting for its deadline.
    #[track_caller]
    pub fn fails(&self, step: Value, kind: ErrorKind, says: &str) -> Failure {
        let failure = self.within(AMPLE, step).unwrap_err();
        assert_failure(&failure, kind, says);
        failure
    }

    /// For a step that runs out of time. A slow machine may need a longer try to get as far as the cause.
    #[track_caller]
    pub fn times_out(&self, step: Value, kind: ErrorKind, says: &str) -> Failure {
        let mut time = BRIEF;
        loop {
            let failure = self.within(time, step.clone()).unwrap_err();
            time *= 2;
            if failure.text.contains(says) || time > AMPLE / 2 {
                assert_failure(&failure, kind, says);
                return failure;
            }
        }
    }

    pub fn recover(&self, action: PageAction) -> Result<(), Failure> {
        self.with_context(AMPLE, async |context| self.session.recover(&action, context).await)
    }
}
