//! Runs steps as the runtime does, in a directory of their own.

use futures_util::future::{BoxFuture, FutureExt, ready};
use retoma_model::{Failure, Rows, WorkKind};
use retoma_steps::{Call, Section, Services, Session, Settings, Vault};
use serde_json::Value;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tempfile::TempDir;
use tokio::time::Instant;

#[derive(Default)]
pub struct MemoryVault {
    pub values: Mutex<HashMap<String, String>>,
    pub full: AtomicBool,
}

impl Vault for MemoryVault {
    fn get(&self, name: &str) -> BoxFuture<'_, Result<Option<String>, String>> {
        ready(Ok(self.values.lock().unwrap().get(name).cloned())).boxed()
    }

    fn put(&self, name: &str, value: &str, _: Option<Duration>) -> BoxFuture<'_, Result<(), String>> {
        if self.full.load(SeqCst) {
            return ready(Err("the disk is full".into())).boxed();
        }
        self.values.lock().unwrap().insert(name.into(), value.into());
        ready(Ok(())).boxed()
    }

    /// Only one process uses this vault.
    fn lock(&self, _: &str, _: Duration) -> BoxFuture<'_, Result<String, String>> {
        ready(Ok(String::new())).boxed()
    }

    fn unlock(&self, _: &str, _: String) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }
}

static BROWSER_OPTIONS: std::sync::LazyLock<retoma_browser::Options> = std::sync::LazyLock::new(Default::default);

type Lines = Arc<Mutex<Vec<String>>>;

pub struct Harness {
    pub services: Services,
    pub vault: Arc<MemoryVault>,
    pub timeout: Duration,
    pub is_read_only: bool,
    pub is_repeat: bool,
    pub sections: Vec<Section>,
    pub run_dir: PathBuf,
    pub logged: Lines,
    pub marked: Lines,
    session: Session,
    directory: TempDir,
    sinks: [Box<dyn Fn(String) + Send + Sync>; 2],
}

fn services(vault: Arc<MemoryVault>) -> Services {
    Services::new(Settings {
        browser: retoma_browser::Settings { headed: false, max_pages: 1 },
        vault,
        allowed_programs: None,
    })
}

impl Harness {
    pub fn new() -> Self {
        let (vault, directory, lines) =
            (Arc::<MemoryVault>::default(), TempDir::new().unwrap(), <[Lines; 2]>::default());
        let sinks = lines.clone().map(|lines| Box::new(move |line| lines.lock().unwrap().push(line)) as _);
        let (services, [logged, marked]) = (services(vault.clone()), lines);
        let (session, run_dir) = (services.session(), directory.path().join("run"));
        Self {
            services,
            vault,
            timeout: Duration::from_secs(120),
            is_read_only: false,
            is_repeat: false,
            sections: Vec::new(),
            run_dir,
            logged,
            marked,
            session,
            directory,
            sinks,
        }
    }

    /// Forgets all that a killed process would.
    pub fn restart(&mut self) {
        self.services = services(self.vault.clone());
        self.session = self.services.session();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn count_files(&self, directory: &str) -> usize {
        self.path(directory).read_dir().unwrap().count()
    }

    fn call(&self) -> Call<'_> {
        Call {
            services: &self.services,
            session: &self.session,
            browser_options: &BROWSER_OPTIONS,
            sections: &self.sections,
            directory: self.directory.path(),
            run_dir: &self.run_dir,
            deadline: Some(Instant::now() + self.timeout),
            is_repeat: self.is_repeat,
            is_read_only: self.is_read_only,
            traceparent: None,
            listed_files: &[],
            idempotency_key: Some("key-1"),
            log: &self.sinks[0],
            mark: &self.sinks[1],
        }
    }

    pub async fn run(&self, kind: &str, config: Value) -> Result<Value, Failure> {
        sendable(retoma_steps::perform(kind, config, &self.call())).await.map(retoma_model::Data::into_value)
    }

    pub async fn pass(&self, kind: &str, config: Value) -> Value {
        let output = self.run(kind, config).await.unwrap();
        assert_eq!(output["success"], true);
        output
    }

    pub async fn fail(&self, kind: &str, config: Value) -> Failure {
        self.run(kind, config).await.unwrap_err()
    }

    pub async fn acknowledge(&self, config: &Value, row: &Value) -> Result<(), Failure> {
        let receipt = (retoma_steps::rows_kind().get_receipt)(config, row).unwrap();
        retoma_steps::acknowledge(config, &[receipt], &self.call()).await
    }

    pub async fn rows(&self, config: &Value, cursor: Option<&Value>) -> Result<Rows, Failure> {
        sendable(retoma_steps::rows(config, cursor, &self.call())).await
    }

    /// The rows from `cursor` to the end.
    pub async fn rest(&self, config: &Value, mut cursor: Option<Value>) -> Vec<Value> {
        let mut all = Vec::new();
        loop {
            let batch = self.rows(config, cursor.as_ref()).await.unwrap();
            all.extend_from_slice(batch.rows.as_array().unwrap());
            cursor = batch.cursor;
            if cursor.is_none() {
                return all;
            }
        }
    }
}

fn sendable<F: Future + Send>(future: F) -> F {
    future
}

pub fn kind(name: &str) -> &'static WorkKind {
    retoma_steps::catalog().iter().find(|kind| kind.name == name).unwrap()
}

/// JSON with its digits as written, which `json!` would pass through a float.
pub fn exact(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

#[track_caller]
pub fn assert_says(failure: &Failure, words: &str) {
    assert!(failure.text.contains(words), "`{}` does not say `{words}`", failure.text);
}

/// Waits without blocking the runtime, whose tasks may be what makes it happen.
pub async fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(60);
    while !happened() {
        assert!(Instant::now() < give_up, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn windows_1252(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(text).0.into()
}

pub fn utf_16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
