//! A private MariaDB server. It is not in strict mode and defaults to Latin-1, as many old servers do.

use crate::Authority;
use crate::daemon::Daemon;
use crate::postgres::succeed;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const PASSWORD: &str = "test-password";

pub struct MariaDb {
    daemon: Daemon,
    pub port: u16,
    database_count: AtomicUsize,
}

impl MariaDb {
    /// With an authority, it offers TLS.
    pub fn start(authority: Option<&Authority>) -> Self {
        let mut daemon = Daemon::prepare("mariadb");
        let (root, port) = (daemon.get_path("").display().to_string(), daemon.port);
        let mut settings = format!(
            "[mysqld]\ndatadir = {root}data\nsocket = {root}socket\ntmpdir = {root}\nport = {port}\nbind-address = 127.0.0.1\n\
             skip-name-resolve\nsql-mode =\ncharacter-set-server = latin1\ninnodb-buffer-pool-size = 16M\n\
             innodb-log-file-size = 8M\ninnodb-flush-log-at-trx-commit = 0\ndebug-no-sync\n"
        );
        if let Some(identity) = authority.map(Authority::issue) {
            daemon.put("cert.pem", &identity.cert);
            daemon.put("key.pem", &identity.key);
            settings += &format!("ssl-cert = {root}cert.pem\nssl-key = {root}key.pem\n");
        }
        daemon.put("my.cnf", settings);
        let file = format!("--defaults-file={root}my.cnf");
        succeed(daemon.create_command("mariadb-install-db").args([
            &file,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]));
        daemon.start(&["mariadbd", &file], &[]);
        let server = Self { daemon, port, database_count: 0.into() };
        server.query("", &format!("CREATE USER tester IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON *.* TO tester"));
        server
    }

    /// The URL of a new, empty database, so that tests can share one server.
    pub fn create_database(&self) -> String {
        let name = format!("test_{}", self.database_count.fetch_add(1, SeqCst));
        self.query("", &format!("CREATE DATABASE {name} CHARACTER SET utf8mb4"));
        format!("mysql://tester:{PASSWORD}@127.0.0.1:{}/{name}", self.port)
    }

    /// Runs SQL in the database at `url`. Gives a line for each row, with tabs between values.
    pub fn query(&self, url: &str, sql: &str) -> String {
        let mut command = self.daemon.create_command("mariadb");
        command.args(["--no-defaults", "--default-character-set=utf8mb4", "-NB", "-uroot", "-e", sql, "--socket"]);
        succeed(command.arg(self.daemon.get_path("socket")).args(url.rsplit_once('/').map(|(_, name)| name)))
    }
}
