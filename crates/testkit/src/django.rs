//! Django's admin with the models in `django/shop`, on a new SQLite database.

use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

const QUERY_SCRIPT: &str =
    "import json, sqlite3, sys; print(json.dumps(sqlite3.connect('db', timeout=30).execute(sys.argv[1]).fetchall()))";

pub struct Django {
    directory: TempDir,
    port: u16,
    server: Child,
}

impl Django {
    /// The password of the user `robot`.
    pub const PASSWORD: &str = "Canary-pass-71";

    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let mut command = create_python_command(directory.path());
        // Standard input also closes when the test process is killed.
        command.args(["-m", "shop", "db", Self::PASSWORD, "--exit-on-eof"]).stdin(Stdio::piped());
        let mut django = Self { server: command.stdout(Stdio::piped()).spawn().unwrap(), port: 0, directory };
        let mut line = String::new();
        BufReader::new(django.server.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        django.port = line.trim().parse().expect("Django exited before it printed its port");
        django
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Returns the rows of `sql` as an array of arrays.
    pub fn query_rows(&self, sql: &str) -> Value {
        let output = create_python_command(self.directory.path()).args(["-c", QUERY_SCRIPT, sql]).output().unwrap();
        assert!(output.status.success(), "`{sql}` failed: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

impl Drop for Django {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}

pub fn create_python_command(directory: &Path) -> Command {
    let crate_directory = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python = crate_directory.join("../../target/django/bin/python");
    assert!(python.exists(), "{} is missing: run scripts/install-django", python.display());
    let mut command = Command::new(python);
    command.arg("-B").current_dir(directory).env("PYTHONPATH", crate_directory.join("django"));
    command
}
