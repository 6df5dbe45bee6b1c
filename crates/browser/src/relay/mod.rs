//! A proxy on loopback that keeps Chromium from sending a write twice.
//!
//! When a reused connection closes before a reply, Chromium sends the request again, whatever its method, and reports
//! nothing. The relay passes bytes on without decrypting them, so TLS, cookies and uploads stay Chromium's own, unless
//! the flow has `tls`. When a
//! connection that may carry a write closes unanswered, it gives Chromium an error that is never retried.

mod connection;
mod socks;
mod tls;
mod writes;

use crate::connection::Message;
use crate::options::Options;
use retoma_model::{ErrorKind, Failure, lock};
use retoma_net::Proxy;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::Instant;
use url::Url;
use writes::PendingWrites;

pub use tls::get_key_digest;
pub use writes::{get_interception_params, is_write};

pub struct Relay {
    state: Arc<Mutex<State>>,
    rules: String,
    _listeners: JoinSet<()>,
}

#[derive(Default)]
struct State {
    writes: PendingWrites,
    /// When bytes last left for any server.
    last_sent_at: Option<Instant>,
    /// By server, why its latest connection failed, which Chromium cannot see.
    causes: HashMap<String, String>,
    proxy: Option<Proxy>,
    terminator: Option<tls::Terminator>,
    listed_hosts: Option<Vec<String>>,
    /// The scheme and the host of each URL that a step has opened.
    opened: HashSet<(String, String)>,
}

impl State {
    /// Whether the flow's credentials are for this host. Without TLS, only if the flow opened it so.
    fn is_trusted(&self, url: &str) -> bool {
        let Ok(url) = Url::parse(url) else { return false };
        let host = url.host_str().unwrap_or_default();
        let was_opened = |scheme: &str| self.opened.contains(&(scheme.into(), host.into()));
        let is_match = |pattern: &String| match pattern.to_lowercase().strip_prefix('*') {
            Some(suffix) => suffix.starts_with('.') && host.ends_with(suffix),
            None => pattern.eq_ignore_ascii_case(host),
        };
        let is_named = self
            .listed_hosts
            .as_ref()
            .map_or_else(|| was_opened("https") || was_opened("http"), |hosts| hosts.iter().any(is_match));
        is_named && (url.scheme() == "https" || was_opened("http"))
    }
}

impl Relay {
    pub async fn start(options: &Options) -> Result<Self, Failure> {
        let proxy = options.proxy.as_deref().map(Proxy::parse).transpose();
        let terminator = options.get_tls_files().as_ref().map(tls::Terminator::new).transpose();
        let state = State {
            proxy: proxy.map_err(|cause| Failure::new(ErrorKind::Browser, cause).permanent())?,
            terminator: terminator.map_err(|cause| Failure::new(ErrorKind::File, cause).permanent())?,
            listed_hosts: options.hosts.clone(),
            ..State::default()
        };
        Self::listen(state)
            .await
            .map_err(|error| Failure::new(ErrorKind::Browser, format!("cannot listen on loopback: {error}")))
    }

    async fn listen(state: State) -> io::Result<Self> {
        let (state, mut listeners) = (Arc::new(Mutex::new(state)), JoinSet::new());
        let mut listen = async |is_http| {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let url = format!("socks5://{}", listener.local_addr()?);
            listeners.spawn(serve(listener, state.clone(), is_http));
            io::Result::Ok(url)
        };
        // Chromium gives WebSockets to the `socks` rule. Their traffic is not requests and replies.
        let (http, websocket) = (listen(true).await?, listen(false).await?);
        Ok(Self { state, rules: format!("http={http};https={http};socks={websocket}"), _listeners: listeners })
    }

    /// The parameters of `Target.createBrowserContext` that send all traffic here, loopback included.
    pub fn get_context_params(&self) -> Value {
        json!({"proxyServer": self.rules, "proxyBypassList": "<-loopback>"})
    }

    pub fn apply(&self, event: &Message) {
        lock(&self.state).writes.apply(event);
    }

    pub fn add_opened_url(&self, url: &str) {
        let opened = Url::parse(url).ok().and_then(|url| Some((url.scheme().into(), url.host_str()?.into())));
        lock(&self.state).opened.extend(opened);
    }

    pub fn is_trusted(&self, url: &str) -> bool {
        lock(&self.state).is_trusted(url)
    }

    pub fn has_sent_since(&self, start: Instant) -> bool {
        lock(&self.state).last_sent_at >= Some(start)
    }

    pub fn clear_causes(&self) {
        lock(&self.state).causes.clear();
    }

    pub fn get_cause(&self, url: &str) -> Option<String> {
        lock(&self.state).causes.get(&get_server(url)?).cloned()
    }
}

async fn serve(listener: TcpListener, state: Arc<Mutex<State>>, is_http: bool) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(connections.spawn(connection::relay(client, state.clone(), is_http))),
            // Out of file descriptors, until a connection ends.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

/// `host:port`.
fn get_server(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
}
