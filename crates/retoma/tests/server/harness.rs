//! Servers, their stores, and an upstream that holds a step until the test lets it go.

use crate::client::{Client, TOKEN};
use crate::support::{Output, Process, Sandbox};
use retoma_testkit::{Postgres, Reply, Upstream, wait_until};
use serde_json::{Value, json};
use std::ops::Deref;
use std::process::Command;
use std::sync::{Arc, LazyLock, OnceLock};
use tempfile::TempDir;

pub const SERVE: [&str; 4] = ["serve", "flows", "--listen", "127.0.0.1:0"];
pub const SERVE_DEPLOYED: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

/// Makes two tests of each function that takes a sandbox: one for each store.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$test($crate::harness::on_sqlite());
            }

            #[test]
            fn postgres() {
                super::$test($crate::harness::on_postgres());
            }
        }
    )*};
}
pub(crate) use on_both_stores;

pub fn on_sqlite() -> Sandbox {
    let sandbox = Sandbox::new().env("RETOMA_TOKEN", TOKEN).env("RETOMA_KEY", "key-of-the-tests");
    sandbox.write("flows/echo.yaml", "steps: [message: '{{ input }}']");
    sandbox
}

pub fn on_postgres() -> Sandbox {
    static SHARED: LazyLock<Postgres> = LazyLock::new(Postgres::start);
    on_sqlite().env("RETOMA_STORE", SHARED.new_database())
}

pub struct Server {
    pub process: Process,
    client: Client,
    /// The data directory of a node that shares none. It is removed with the node.
    _disk: Option<TempDir>,
}

impl Server {
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::ready(sandbox.spawn(&SERVE))
    }

    pub fn start_on_own_disk(mut command: Command) -> Self {
        let disk = TempDir::new().unwrap();
        command.env("XDG_DATA_HOME", disk.path());
        Self { _disk: Some(disk), ..Self::ready(Process::start(command)) }
    }

    pub fn ready(mut process: Process) -> Self {
        wait_until("the server listens", || {
            assert!(!process.has_ended(), "{}", process.stderr());
            process.stdout().ends_with('\n')
        });
        let stdout = process.stdout();
        Self {
            client: Client::new(stdout.lines().next().unwrap().strip_prefix("Listening on http://").unwrap()),
            process,
            _disk: None,
        }
    }

    pub fn stop(self) -> Output {
        self.process.signal(libc::SIGTERM);
        self.process.wait()
    }

    /// Waits for a line of the log that holds this text.
    pub fn logged(&self, text: &str) -> Value {
        let find = || {
            let log = self.process.stderr();
            log.lines().filter(|line| line.contains(text)).find_map(|line| serde_json::from_str(line).ok())
        };
        wait_until(&format!("the log says `{text}`"), || find().is_some());
        find().unwrap()
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// An upstream whose `/held` answers only once the latch is open.
pub struct Latch {
    pub upstream: Upstream,
    opened: Arc<OnceLock<()>>,
}

impl Latch {
    /// Writes the flow `held`: a write to `/before`, a read of `/held`, and a write to `/after`.
    pub fn with_flow(sandbox: &Sandbox) -> Self {
        let latch = Self { upstream: Upstream::start(), opened: Arc::default() };
        let opened = latch.opened.clone();
        latch.upstream.handle("/held", move |_| {
            opened.wait();
            Reply::json(json!({}))
        });
        sandbox.write("flows/held.yaml", latch.flow());
        latch
    }

    pub fn flow(&self) -> String {
        let base = self.upstream.url("");
        format!(
            "steps:
  - http: {{method: POST, url: '{base}/before'}}
  - {{http: '{base}/held', timeout: 2m}}
  - http: {{method: POST, url: '{base}/after'}}
  - message: done
"
        )
    }

    pub fn wait_until_holding(&self, calls: usize) {
        wait_until("the step is held", || self.upstream.calls_to("/held").len() >= calls);
    }

    pub fn open(&self) {
        self.opened.set(()).ok();
    }

    pub fn paths(&self) -> String {
        self.upstream.calls().iter().map(|call| call.path()).collect::<Vec<_>>().join(" ")
    }
}

impl Drop for Latch {
    fn drop(&mut self) {
        self.open();
    }
}
