//! A private PostgreSQL server, from the system's package.

use crate::{Authority, wait_until};
use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tempfile::TempDir;

pub(crate) const NOBODY: u32 = 65534;
const PASSWORD: &str = "test-password";

/// Runs the server until standard input closes, which also happens when the test process is killed. So a server in
/// a `static` is stopped too, and its directory removed.
const KEEPER: &str =
    r#""$0" -D data -p "$1" & read -r order; kill -QUIT $!; wait; [ "$order" = keep ] || rm -rf "$PWD""#;

pub struct Postgres {
    directory: TempDir,
    port: u16,
    keeper: Option<Child>,
    databases: AtomicUsize,
}

impl Postgres {
    pub fn start() -> Self {
        Self::create(None)
    }

    /// A server that takes only TLS connections.
    pub fn start_tls(authority: &Authority) -> Self {
        Self::create(Some(authority))
    }

    fn create(authority: Option<&Authority>) -> Self {
        let directory = tempfile::Builder::new().prefix("retoma-postgres-").tempdir().unwrap();
        hand_over(directory.path());
        let mut server = Self { directory, port: 0, keeper: None, databases: AtomicUsize::new(0) };
        server.put("password", PASSWORD);
        let options = "-D data -U postgres --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync";
        succeed(server.command(program("initdb")).args(options.split(' ')));
        let mut settings = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\n".to_owned();
        settings += "shared_buffers = 32MB\nmax_connections = 300\ntimezone = 'UTC'\n";
        if let Some(identity) = authority.map(Authority::issue) {
            server.put("data/server.crt", &identity.cert);
            server.put("data/server.key", &identity.key);
            server.put("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256\n");
            settings += "ssl = on\n";
        }
        server.put("data/postgresql.auto.conf", &settings);
        server.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        server.resume();
        server
    }

    /// The URL of the `postgres` database, with a password.
    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    /// The URL of a new, empty database, so that tests can share one server.
    pub fn new_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, SeqCst));
        self.psql(&self.url(), &format!("CREATE DATABASE {name}"));
        self.url_of(&name)
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://postgres:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// Runs SQL in the database at `url`. Gives a line for each row, with `|` between values.
    pub fn psql(&self, url: &str, sql: &str) -> String {
        succeed(self.command(program("psql")).args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-d", url, "-c", sql]))
    }

    /// Returns the database at `url` as SQL.
    pub fn dump(&self, url: &str) -> String {
        let dump = succeed(self.command(program("pg_dump")).args(["--no-owner", "-d", url]));
        // Older versions of psql do not know `\restrict`.
        let is_portable = |line: &&str| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict");
        dump.lines().filter(is_portable).map(|line| format!("{line}\n")).collect()
    }

    pub fn restore(&self, url: &str, dump_file: &Path) {
        let mut command = self.command(program("psql"));
        succeed(command.args(["-Xq", "-v", "ON_ERROR_STOP=1", "-d", url]).stdin(File::open(dump_file).unwrap()));
    }

    /// Stops at once, as in a crash. Committed data is kept.
    pub fn stop(&mut self) {
        if let Some(mut keeper) = self.keeper.take() {
            std::io::Write::write_all(keeper.stdin.as_mut().unwrap(), b"keep\n").ok();
            keeper.wait().ok();
        }
    }

    /// Starts again after [`stop`](Self::stop), on the same port, and waits until it takes connections.
    pub fn resume(&mut self) {
        assert!(self.keeper.is_none(), "PostgreSQL is already running");
        let log_path = self.directory.path().join("log");
        let log = File::create(&log_path).unwrap();
        let mut command = self.command("/bin/sh");
        command.args(["-c", KEEPER]).arg(program("postgres")).arg(self.port.to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).process_group(0);
        self.keeper = Some(command.spawn().unwrap());
        wait_until("PostgreSQL has started", || {
            let log = fs::read_to_string(&log_path).unwrap_or_default();
            assert!(!log.contains("database system is shut down"), "PostgreSQL did not start:\n{log}");
            log.contains("ready to accept connections")
        });
    }

    pub fn restart(&mut self) {
        self.stop();
        self.resume();
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.directory.path()).env("HOME", self.directory.path()).env("LC_ALL", "C");
        command.env("PGCLIENTENCODING", "UTF8");
        run_unprivileged(&mut command);
        command
    }

    fn put(&self, name: &str, content: &str) {
        let path = self.directory.path().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        hand_over(&path);
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

pub(crate) fn is_root() -> bool {
    // SAFETY: `geteuid` takes nothing and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// PostgreSQL and PgBouncer refuse to run as root.
pub(crate) fn run_unprivileged(command: &mut Command) -> &mut Command {
    if is_root() { command.uid(NOBODY).gid(NOBODY) } else { command }
}

pub(crate) fn hand_over(path: &Path) {
    if is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let packaged = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists()).max();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = packaged.into_iter().chain(std::env::split_paths(&path)).map(|directory| directory.join(name));
    places.find(|file| file.exists()).unwrap_or_else(|| panic!("`{name}` is missing: install PostgreSQL"))
}

pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}
