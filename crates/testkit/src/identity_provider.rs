//! `oidc-provider` from npm. Any password signs in, and a name's part before a dot is its group.

use crate::daemon::find_free_port;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

const SCRIPT: &str = "
import Provider from 'oidc-provider';
const [port, redirectUri] = process.argv.slice(1);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: 'retoma', client_secret: 'se:cret+/', redirect_uris: [redirectUri] }],
  claims: { email: ['email'], groups: ['groups'] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, groups: [sub.split('.')[0]] }) }),
});
// Its pages would load a font from the internet.
provider.use((context, next) => (context.set('Content-Security-Policy', `style-src 'unsafe-inline'`), next()));
provider.listen(port, '127.0.0.1', () => console.log('ready'));
process.stdin.on('end', () => process.exit()).resume();
";

pub struct IdentityProvider {
    port: u16,
    process: Child,
}

impl IdentityProvider {
    pub fn start(redirect_uri: &str) -> Self {
        let (port, mut command) = (find_free_port(), Command::new("node"));
        command.args(["--input-type=module", "--eval", SCRIPT, &port.to_string(), redirect_uri]);
        command.current_dir(env!("CARGO_MANIFEST_DIR")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut provider = Self { port, process: command.stderr(Stdio::null()).spawn().unwrap() };
        let mut lines = BufReader::new(provider.process.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "ready"), "oidc-provider has not started; run `npm ci`");
        provider
    }

    /// The variables that point a server at it.
    pub fn list_settings(&self) -> [(&'static str, String); 3] {
        [
            ("RETOMA_OIDC_ISSUER", format!("http://127.0.0.1:{}", self.port)),
            ("RETOMA_OIDC_CLIENT_ID", "retoma".into()),
            ("RETOMA_OIDC_CLIENT_SECRET", "se:cret+/".into()),
        ]
    }
}

impl Drop for IdentityProvider {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
