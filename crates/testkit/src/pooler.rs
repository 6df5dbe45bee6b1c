//! PgBouncer in transaction mode, before a private PostgreSQL server.

use crate::postgres::{hand_over, run_unprivileged};
use crate::wait_until;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

pub struct Pooler {
    pub url: String,
    process: Child,
    _directory: TempDir,
}

impl Pooler {
    /// `url` is a database of a [`Postgres`](crate::Postgres).
    pub fn start(url: &str) -> Self {
        let [_, _, _, user, password, _, server_port, database] = *url.split([':', '/', '@']).collect::<Vec<_>>()
        else {
            panic!("`{url}` is not the URL of a test database");
        };
        let (directory, port) =
            (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let settings = format!(
            "[databases]\n{database} = host=127.0.0.1 port={server_port} user={user} password={password}\n[pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = 2\nserver_round_robin = 1\n"
        );
        std::fs::write(directory.path().join("pgbouncer.ini"), settings).unwrap();
        hand_over(directory.path());
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "PATH=$PATH:/usr/sbin exec pgbouncer -q pgbouncer.ini"]).current_dir(&directory);
        let process = run_unprivileged(&mut command).stdin(Stdio::null()).spawn().unwrap();
        wait_until("PgBouncer has started", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url: format!("postgres://{user}@127.0.0.1:{port}/{database}"), process, _directory: directory }
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
