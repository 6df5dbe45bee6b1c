//! A server from the system's packages, run without privileges in a directory of its own.

use crate::postgres::{NOBODY, hand_over, is_root, run_unprivileged};
use crate::wait_until;
use std::fs::{self, File, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// Runs the server until standard input closes, which also happens when the test process is killed.
const KEEPER: &str = r#""$0" "$@" & read -r order; kill $!; wait; rm -rf "$PWD""#;

pub struct Daemon {
    pub port: u16,
    directory: TempDir,
    keeper: Option<Child>,
}

pub fn find_free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Daemon {
    pub fn prepare(name: &str) -> Self {
        let directory = tempfile::Builder::new().prefix(&format!("retoma-{name}-")).tempdir().unwrap();
        hand_over(directory.path());
        Self { port: find_free_port(), directory, keeper: None }
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The user and group that the server runs as.
    pub fn get_owner(&self) -> (u32, u32) {
        let own = self.directory.path().metadata().unwrap();
        if is_root() { (NOBODY, NOBODY) } else { (own.uid(), own.gid()) }
    }

    /// Writes a file that belongs to the server, and that appears whole.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let (path, draft) = (self.get_path(name), tempfile::NamedTempFile::new_in(self.directory.path()).unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path.ancestors().skip(1).take_while(|parent| *parent != self.directory.path()).for_each(hand_over);
        fs::write(&draft, content).unwrap();
        fs::set_permissions(&draft, Permissions::from_mode(0o600)).unwrap();
        hand_over(draft.path());
        draft.persist(path).unwrap();
    }

    /// The names in a directory, in order. A missing directory has none.
    pub fn list_names(&self, directory: &str) -> Vec<String> {
        let entries = self.get_path(directory).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    pub fn create_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/sbin:/usr/bin", std::env::var("PATH").unwrap_or_default());
        command.current_dir(self.directory.path()).env("HOME", self.directory.path()).env("PATH", path);
        run_unprivileged(&mut command);
        command
    }

    /// Starts the server, and waits until it takes connections.
    pub fn start(&mut self, arguments: &[&str], environment: &[(&str, String)]) {
        let log = File::create(self.get_path("stderr")).unwrap();
        let mut command = self.create_command("/bin/sh");
        command.args(["-c", KEEPER]).args(arguments).envs(environment.iter().cloned());
        self.keeper =
            Some(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).process_group(0).spawn().unwrap());
        wait_until(&format!("{} has started", arguments[0]), || {
            let log = fs::read_to_string(self.get_path("stderr")).unwrap_or_default().to_lowercase();
            assert!(
                !["fatal", "not found", "aborting", "[emerg]"].iter().any(|word| log.contains(word)),
                "{}: {log}",
                arguments[0]
            );
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.keeper.iter_mut().for_each(|keeper| drop(keeper.wait()));
    }
}
