//! Runs the real binary in a directory of its own. A test binary takes this in with `#[path = "../support/mod.rs"]`.

#![allow(dead_code, reason = "each test binary uses a part of it")]

use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use tempfile::{NamedTempFile, TempDir};

/// A user's directory, with a store and a config directory that no other test sees.
pub struct Sandbox {
    directory: TempDir,
    env: BTreeMap<String, String>,
}

/// What a command printed, and how it ended. `code` is `None` after a signal.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A command in the background, killed when dropped.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Sandbox {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let inside = |name: &str| directory.path().join(name).display().to_string();
        let env = [
            ("RETOMA_STORE", inside("store")),
            ("XDG_CONFIG_HOME", inside("config")),
            ("XDG_DATA_HOME", inside("data")),
        ];
        Self { env: env.map(|(name, value)| (name.into(), value)).into(), directory }
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.into(), value.to_string());
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_retoma").as_ref(), args)
    }

    pub fn command_of(&self, binary: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(binary);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("RETOMA_") && name != "RETOMA_BROWSER") {
            command.env_remove(name);
        }
        command.args(args).current_dir(self.directory.path()).envs(&self.env).env("NO_COLOR", "1").stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::start(self.command(args))
    }

    pub fn retoma(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    pub fn retoma_with_input(&self, args: &[&str], input: &str) -> Output {
        let mut command = self.command(args);
        command.stdin(File::open(self.write("stdin", input).path("stdin")).unwrap());
        Process::start(command).wait()
    }

    /// Writes `flow.yaml` and runs it with `--json`.
    pub fn run(&self, flow: &str) -> Output {
        self.start(flow).wait()
    }

    pub fn start(&self, flow: &str) -> Process {
        self.write("flow.yaml", flow).spawn(&["run", "flow.yaml", "--json"])
    }

    /// The id of the newest run.
    pub fn last_run(&self) -> String {
        self.retoma(&["runs", "--json"]).json()[0]["id"].as_str().expect("there is a run").into()
    }

    /// Starts a run, and kills and resumes it each time that `is_due` holds, until it ends. Also returns the number of kills.
    pub fn run_under_kills(&self, args: &[&str], mut is_due: impl FnMut() -> bool) -> (Output, usize) {
        let (mut running, mut kill_count) = (self.spawn(args), 0);
        loop {
            retoma_testkit::wait_until("the run makes progress", || running.has_ended() || is_due());
            let output = running.kill();
            let run = self.retoma(&["runs", "--json"]).json()[0].take();
            if output.code.is_some() || run["interrupted"] == false {
                return (output, kill_count);
            }
            (running, kill_count) = (self.spawn(&["resume", run["id"].as_str().unwrap()]), kill_count + 1);
        }
    }

    /// The status of the newest run.
    pub fn get_last_status(&self) -> String {
        self.retoma(&["runs", "--json"]).json()[0]["status"].as_str().expect("there is a run").into()
    }

    /// Resumes the newest run with `--json`.
    pub fn resume(&self, flags: &[&str]) -> Output {
        self.retoma(&[&["resume", &self.last_run(), "--json"], flags].concat())
    }
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let append = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        Self { child: command.stdout(append(&stdout)).stderr(append(&stderr)).spawn().unwrap(), stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` touches no memory, and the id is of a child that has not been waited for.
        unsafe { libc::kill(self.id() as i32, signal) };
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.stdout).unwrap()).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.stderr).unwrap()).into()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Output {
        let code = self.child.wait().unwrap().code();
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// `kill -9`.
    pub fn kill(mut self) -> Output {
        self.child.kill().unwrap();
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Output {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|problem| panic!("{problem} in {self:#?}"))
    }

    /// Checks the exit code, and that the command said each of these.
    #[track_caller]
    pub fn expect(&self, code: i32, says: &[&str]) -> &Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        for text in says {
            assert!(self.stdout.contains(text) || self.stderr.contains(text), "`{text}` is not in {self:#?}");
        }
        self
    }
}
