//! A private OpenSSH server. nss_wrapper gives it a user, so the system's accounts stay as they are.

use crate::daemon::Daemon;
use crate::postgres::succeed;
use std::fs;
use std::path::PathBuf;

pub struct OpenSsh {
    daemon: Daemon,
    pub port: u16,
}

impl OpenSsh {
    pub const USER: &str = "partner";
    pub const PASSWORD: &str = "p@ss/w:rd%41";
    pub const PASSPHRASE: &str = "test passphrase";

    /// `settings` are more lines for `sshd_config`.
    pub fn start(settings: &str) -> Self {
        let mut daemon = Daemon::prepare("openssh");
        for (file, algorithm, passphrase) in
            [("host_ed25519", "ed25519", ""), ("host_ecdsa", "ecdsa", ""), ("id", "ed25519", Self::PASSPHRASE)]
        {
            succeed(
                daemon
                    .create_command("ssh-keygen")
                    .args(["-q", "-a", "1", "-t", algorithm, "-N", passphrase, "-f", file]),
            );
        }
        let hash = succeed(daemon.create_command("openssl").args(["passwd", "-6", Self::PASSWORD]));
        let ((uid, gid), root, port) = (daemon.get_owner(), daemon.get_path("").display().to_string(), daemon.port);
        daemon.put("passwd", format!("{}:{hash}:{uid}:{gid}::{root}home:/bin/sh\n", Self::USER));
        daemon.put("group", format!("{}:x:{gid}:\n", Self::USER));
        daemon.put("home/.keep", "");
        daemon.put(
            "sshd_config",
            format!(
                "{settings}\nListenAddress 127.0.0.1:{port}\nHostKey {root}host_ed25519\nHostKey {root}host_ecdsa\nPidFile none\n\
                 AuthorizedKeysFile {root}id.pub\nStrictModes no\nUsePAM no\nMaxStartups 100\nSubsystem sftp internal-sftp\n"
            ),
        );
        let environment = [
            ("LD_PRELOAD", "libnss_wrapper.so".into()),
            ("NSS_WRAPPER_PASSWD", format!("{root}passwd")),
            ("NSS_WRAPPER_GROUP", format!("{root}group")),
        ];
        daemon.start(&["/usr/sbin/sshd", "-D", "-e", "-f", &format!("{root}sshd_config")], &environment);
        Self { daemon, port }
    }

    /// The line of `known_hosts` for this server when it is reached at `port`. `algorithm` is `ed25519` or `ecdsa`.
    pub fn get_known_host(&self, port: u16, algorithm: &str) -> String {
        let key = fs::read_to_string(self.daemon.get_path(&format!("host_{algorithm}.pub"))).unwrap();
        format!("[127.0.0.1]:{port} {}", key.split(' ').take(2).collect::<Vec<_>>().join(" "))
    }

    /// The user's private key, which has [`PASSPHRASE`](Self::PASSPHRASE).
    pub fn get_private_key(&self) -> String {
        fs::read_to_string(self.daemon.get_path("id")).unwrap()
    }

    /// `name` is in the user's home, as in the next two.
    pub fn get_path(&self, name: &str) -> PathBuf {
        self.daemon.get_path("home").join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        self.daemon.put(&format!("home/{name}"), content);
    }

    pub fn list_names(&self, directory: &str) -> Vec<String> {
        self.daemon.list_names(&format!("home/{directory}"))
    }
}
