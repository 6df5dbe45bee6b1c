//! A private Dovecot 2.3 server. Every user has the same password, which also serves as an XOAUTH2 token.

use crate::Authority;
use crate::daemon::{Daemon, find_free_port};
use crate::postgres::succeed;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub struct Dovecot {
    daemon: Daemon,
    /// For plain text and STARTTLS.
    pub port: u16,
    pub tls_port: u16,
    pub authority: Authority,
    message_count: AtomicUsize,
}

impl Dovecot {
    pub const PASSWORD: &str = "mail-password";

    pub fn start() -> Self {
        let (mut daemon, authority, tls_port) = (Daemon::prepare("dovecot"), Authority::generate(), find_free_port());
        let (identity, (uid, gid), port) = (authority.issue(), daemon.get_owner(), daemon.port);
        let [user, group] = ["-un", "-gn"].map(|flag| succeed(daemon.create_command("id").arg(flag)));
        let (root, password) = (daemon.get_path("").display().to_string(), Self::PASSWORD);
        daemon.put("cert.pem", &identity.cert);
        daemon.put("key.pem", &identity.key);
        daemon.put(
            "dovecot.conf",
            format!(
                "base_dir = {root}run\nstate_dir = {root}state\nlog_path = {root}log\nprotocols = imap\nlisten = 127.0.0.1\n\
                 default_internal_user = {user}\ndefault_login_user = {user}\ndefault_internal_group = {group}\n\
                 ssl_cert = <{root}cert.pem\nssl_key = <{root}key.pem\nauth_mechanisms = plain xoauth2\nauth_failure_delay = 0\n\
                 first_valid_uid = 1\nmail_fsync = never\nmail_max_userip_connections = 100\nmail_location = maildir:~\n\
                 passdb {{\ndriver = static\nargs = password={password} nodelay\n}}\n\
                 userdb {{\ndriver = static\nargs = uid={uid} gid={gid} home={root}mail/%u\n}}\n\
                 service anvil {{\nchroot =\nunix_listener anvil-auth-penalty {{\nmode = 0\n}}\n}}\n\
                 service imap-login {{\nchroot =\ninet_listener imap {{\nport = {port}\n}}\ninet_listener imaps {{\nport = {tls_port}\n}}\n}}\n"
            ),
        );
        daemon.start(&["dovecot", "-F", "-c", &format!("{root}dovecot.conf")], &[]);
        Self { daemon, port, tls_port, authority, message_count: 0.into() }
    }

    /// Adds an unread message to the user's inbox.
    pub fn deliver(&self, user: &str, message: impl AsRef<[u8]>) {
        ["cur", "tmp"].iter().for_each(|directory| self.daemon.put(&format!("mail/{user}/{directory}/.keep"), ""));
        let number = self.message_count.fetch_add(1, SeqCst);
        self.daemon.put(&format!("mail/{user}/new/{}.test", 1_700_000_000 + number), message);
    }

    /// How many messages of a mailbox are read, and how many unread. `mailbox` is in modified UTF-7.
    pub fn count_messages(&self, user: &str, mailbox: &str) -> (usize, usize) {
        let directory = if mailbox == "INBOX" { format!("mail/{user}") } else { format!("mail/{user}/.{mailbox}") };
        let names = ["new", "cur"].map(|part| self.daemon.list_names(&format!("{directory}/{part}"))).concat();
        let is_read = |name: &&String| name.rsplit_once(":2,").is_some_and(|(_, flags)| flags.contains('S'));
        let (read, unread): (Vec<_>, Vec<_>) = names.iter().filter(|name| !name.starts_with('.')).partition(is_read);
        (read.len(), unread.len())
    }
}
