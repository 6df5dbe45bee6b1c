//! nginx, with the configuration that docs/operations.md shows.

use crate::Authority;
use crate::daemon::Daemon;

pub struct Nginx(Daemon);

impl Nginx {
    /// Chooses the port, which the nodes must know before they start.
    pub fn prepare() -> Self {
        Self(Daemon::prepare("nginx"))
    }

    pub fn get_url(&self) -> String {
        format!("https://localhost:{}", self.0.port)
    }

    pub fn start(&mut self, authority: &Authority, node_addresses: &[&str]) {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operations.md")).unwrap();
        let servers: String = node_addresses.iter().map(|address| format!("server {address};")).collect();
        let site = (manual.split("```nginx").nth(1).and_then(|rest| rest.split("```").next()).unwrap())
            .replace("server 127.0.0.1:8420;", &servers)
            .replace("listen 443", &format!("listen 127.0.0.1:{}", self.0.port))
            .replace("/etc/ssl/", "");
        let paths =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path {name};"));
        let identity = authority.issue();
        self.0.put("flows.pem", identity.cert);
        self.0.put("flows.key", identity.key);
        let paths = paths.concat();
        self.0.put("nginx.conf", format!("daemon off; pid pid; events {{}} http {{ access_log off; {paths} {site} }}"));
        let prefix = self.0.get_path("").display().to_string();
        self.0.start(&["nginx", "-p", &prefix, "-c", "nginx.conf", "-e", "stderr"], &[]);
    }
}
