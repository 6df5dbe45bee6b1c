//! A scripted HTTP/1.1 server that records what it is asked.

use crate::listener::{Listener, Wire};
use crate::{Authority, Identity};
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};
use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query, as they were sent.
    pub target: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub at: Instant,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the request's body is JSON")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    delay: Duration,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Drop,
    Hang,
    CutShort,
}

impl Reply {
    /// This status, with no body.
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// 200, with a JSON body.
    pub fn json(body: Value) -> Self {
        Self::status(200).body("application/json", body.to_string())
    }

    /// 200, with a plain text body.
    pub fn text(body: &str) -> Self {
        Self::status(200).body("text/plain; charset=utf-8", body)
    }

    /// Reads the request, and closes the connection without an answer.
    pub fn drop_connection() -> Self {
        Self { fault: Some(Fault::Drop), ..Self::default() }
    }

    /// Reads the request, and stays silent until the client hangs up. [`Upstream::hang_ups`] counts those.
    pub fn hang() -> Self {
        Self { fault: Some(Fault::Hang), ..Self::default() }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self.header("Content-Type", content_type) }
    }

    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Closes the connection halfway through the body.
    pub fn cut_short(self) -> Self {
        Self { fault: Some(Fault::CutShort), ..self }
    }
}

type Handler = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    handlers: HashMap<String, Handler>,
    fallback: Option<Handler>,
    calls: Vec<Request>,
    hang_ups: usize,
}

/// A path with no script answers 200 and `{"ok": true}`.
pub struct Upstream {
    base: String,
    state: Arc<Mutex<State>>,
    _listener: Listener,
}

impl Upstream {
    pub fn start() -> Self {
        Self::listen(None)
    }

    pub fn start_tls(authority: &Authority) -> Self {
        Self::listen(Some(authority.server_config(false)))
    }

    pub fn start_tls_as(identity: &Identity) -> Self {
        Self::listen(Some(identity.create_server_config(WebPkiClientVerifier::no_client_auth())))
    }

    /// HTTPS that demands a client certificate from the same authority.
    pub fn start_mutual_tls(authority: &Authority) -> Self {
        Self::listen(Some(authority.server_config(true)))
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Self {
        let (scheme, state) = (if tls.is_some() { "https" } else { "http" }, Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let listener = Listener::start(move |stream| serve(Wire::new(stream, tls.as_ref()), &shared));
        Self { base: format!("{scheme}://127.0.0.1:{}", listener.port), state, _listener: listener }
    }

    /// The URL of a path such as `/orders`, or of the server itself for `""`.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    /// Gives these replies in turn, and the last one from then on.
    pub fn on(&self, path: &str, replies: impl IntoIterator<Item = Reply>) -> &Self {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        self.handle(path, move |_| {
            let mut replies = replies.lock().unwrap();
            if replies.len() > 1 { replies.pop_front() } else { replies.front().cloned() }.expect("a reply")
        })
    }

    pub fn handle(&self, path: &str, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> &Self {
        self.state.lock().unwrap().handlers.insert(path.into(), Arc::new(handler));
        self
    }

    /// Handles the paths that have no handler of their own.
    pub fn handle_others(&self, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> &Self {
        self.state.lock().unwrap().fallback = Some(Arc::new(handler));
        self
    }

    /// The requests so far, in order. Each is recorded before it is answered.
    pub fn calls(&self) -> Vec<Request> {
        self.state.lock().unwrap().calls.clone()
    }

    pub fn calls_to(&self, path: &str) -> Vec<Request> {
        self.state.lock().unwrap().calls.iter().filter(|call| call.path() == path).cloned().collect()
    }

    pub fn hang_ups(&self) -> usize {
        self.state.lock().unwrap().hang_ups
    }
}

fn serve(mut wire: Wire, state: &Mutex<State>) -> io::Result<()> {
    loop {
        let request = read_request(&mut wire)?;
        let handler = {
            let mut state = state.lock().unwrap();
            state.calls.push(request.clone());
            state.handlers.get(request.path()).or(state.fallback.as_ref()).cloned()
        };
        let reply = handler.map_or_else(|| Reply::json(json!({ "ok": true })), |handler| handler(&request));
        std::thread::sleep(reply.delay);
        let sent = match reply.fault {
            Some(Fault::Drop) => return wire.announce_close(),
            Some(Fault::Hang) => {
                while wire.line().is_ok() {}
                state.lock().unwrap().hang_ups += 1;
                return Ok(());
            }
            Some(Fault::CutShort) => reply.body.len() / 2,
            None if request.method == "HEAD" => 0,
            None => reply.body.len(),
        };
        let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {} \r\n{headers}Content-Length: {}\r\n\r\n", reply.status, reply.body.len());
        wire.send([head.as_bytes(), &reply.body[..sent]].concat())?;
        if reply.fault.is_some() || request.header("connection") == Some("close") {
            return Ok(());
        }
    }
}

fn read_request(wire: &mut Wire) -> io::Result<Request> {
    let line = wire.line()?;
    let mut words = line.split(' ').map(String::from);
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let mut request = Request { method, target, headers: Vec::new(), body: Vec::new(), at: Instant::now() };
    while let Some((name, value)) = wire.line()?.split_once(':') {
        request.headers.push((name.to_ascii_lowercase(), value.trim().into()));
    }
    if request.header("transfer-encoding").is_none() {
        request.body =
            wire.bytes(request.header("content-length").unwrap_or("0").parse().map_err(io::Error::other)?)?;
        return Ok(request);
    }
    loop {
        let size = usize::from_str_radix(&wire.line()?, 16).map_err(io::Error::other)?;
        request.body.extend(wire.bytes(size)?);
        wire.line()?;
        if size == 0 {
            return Ok(request);
        }
    }
}
