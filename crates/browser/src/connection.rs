//! The DevTools protocol over a pipe: JSON messages, each ended by a zero byte.

use retoma_model::{ErrorKind, Failure, lock};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

/// Why a command has no result: Chromium refused it, or its page went away.
#[derive(Debug)]
pub struct Fault(pub String);

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Failure::new(ErrorKind::Browser, format!("the browser could not do that: {}", fault.0))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    id: Option<u64>,
    result: Value,
    error: Value,
    pub session_id: String,
    pub method: String,
    pub params: Value,
}

/// Hears every event, in order, and before any reply that followed it.
pub trait Listener: Send + Sync {
    fn on_event(&self, event: &Message);
    fn on_close(&self, why: &str);
}

struct Pending {
    session: Arc<str>,
    since: Instant,
    reply: oneshot::Sender<Result<Value, Fault>>,
}

#[derive(Default)]
struct State {
    last_id: u64,
    pending: HashMap<u64, Pending>,
    listeners: Vec<Weak<dyn Listener>>,
    has_answered: bool,
    closed: Option<String>,
}

/// A line to the browser itself, or to one of its tabs or out-of-process frames.
#[derive(Clone)]
pub struct Channel {
    state: Arc<Mutex<State>>,
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    pub session: Arc<str>,
}

impl Channel {
    pub fn new(mut commands: pipe::Sender) -> Self {
        let (outbox, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while queue.recv_many(&mut batch, 64).await > 0 && commands.write_all(&batch.concat()).await.is_ok() {
                batch.clear();
            }
        });
        Self { state: Arc::default(), outbox, session: "".into() }
    }

    pub fn to_session(&self, session: &str) -> Self {
        Self { session: session.into(), ..self.clone() }
    }

    /// Sends at once, not when awaited, so that several commands can be on their way together.
    pub fn send(&self, method: &str, params: Value) -> impl Future<Output = Result<Value, Fault>> + use<> {
        let (reply, answer) = oneshot::channel();
        let mut state = lock(&self.state);
        if let Some(why) = &state.closed {
            let _ = reply.send(Err(Fault(why.clone())));
        } else {
            state.last_id += 1;
            let id = state.last_id;
            let mut command = json!({"id": id, "method": method});
            command["params"] = params;
            if !self.session.is_empty() {
                command["sessionId"] = (*self.session).into();
            }
            let mut bytes = command.to_string().into_bytes();
            bytes.push(0);
            state.pending.insert(id, Pending { session: self.session.clone(), since: Instant::now(), reply });
            let _ = self.outbox.send(bytes);
        }
        async { answer.await.unwrap_or_else(|_| Err(Fault("the page went away".into()))) }
    }

    /// Sends a command whose result is of no interest.
    pub fn post(&self, method: &str, params: Value) {
        drop(self.send(method, params));
    }

    /// How long the oldest unanswered command of this session has waited.
    pub fn silence(&self) -> Duration {
        let state = lock(&self.state);
        let own = state.pending.values().filter(|pending| pending.session == self.session);
        own.map(|pending| pending.since.elapsed()).max().unwrap_or_default()
    }

    /// Fails this session's commands, which Chromium leaves unanswered when their target goes.
    pub fn abandon(&self) {
        lock(&self.state).pending.retain(|_, pending| pending.session != self.session);
    }

    pub fn listen(&self, listener: Weak<dyn Listener>) {
        let mut state = lock(&self.state);
        state.listeners.retain(|listener| listener.strong_count() > 0);
        state.listeners.push(listener);
    }

    pub fn has_answered(&self) -> bool {
        lock(&self.state).has_answered
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).closed.is_some()
    }

    /// Delivers replies and events until the browser closes its end.
    pub async fn receive(&self, messages: pipe::Receiver) {
        let mut messages = BufReader::with_capacity(1 << 16, messages);
        loop {
            let mut bytes = Vec::new();
            if messages.read_until(0, &mut bytes).await.is_err() || bytes.pop() != Some(0) {
                return;
            }
            if let Ok(message) = serde_json::from_slice(&bytes).or_else(|_| parse_without_surrogates(bytes)) {
                self.deliver(message);
            }
        }
    }

    pub fn close(&self, why: &str) {
        lock(&self.state).closed = Some(why.into());
        self.listeners().iter().for_each(|listener| listener.on_close(why));
        for (_, pending) in lock(&self.state).pending.drain() {
            let _ = pending.reply.send(Err(Fault(why.into())));
        }
    }

    fn deliver(&self, message: Message) {
        let Some(id) = message.id else {
            for listener in self.listeners() {
                listener.on_event(&message);
            }
            // A request is paused only so that the listeners know of it before it is sent.
            if message.method == "Fetch.requestPaused" {
                self.post("Fetch.continueRequest", json!({"requestId": message.params["requestId"]}));
            } else if message.method == "Fetch.authRequired" {
                // Chromium ignores this if a listener has answered.
                let response = json!({"response": "Default"});
                self.post(
                    "Fetch.continueWithAuth",
                    json!({"requestId": message.params["requestId"], "authChallengeResponse": response}),
                );
            }
            return;
        };
        let mut state = lock(&self.state);
        state.has_answered = true;
        if let Some(pending) = state.pending.remove(&id) {
            let refusal = message.error["message"].as_str().map(|why| Fault(why.into()));
            let _ = pending.reply.send(refusal.map_or(Ok(message.result), Err));
        }
    }

    fn listeners(&self) -> Vec<Arc<dyn Listener>> {
        lock(&self.state).listeners.iter().filter_map(Weak::upgrade).collect()
    }
}

/// A page's text may hold half of a surrogate pair, which Rust's cannot. Losing the message would hang a step.
fn parse_without_surrogates(mut bytes: Vec<u8>) -> serde_json::Result<Message> {
    let mut at = 0;
    while at < bytes.len() {
        if let [b'\\', b'u', b'd' | b'D', b'8'..=b'9' | b'a'..=b'f' | b'A'..=b'F', _, _, ..] = bytes[at..] {
            bytes[at + 2..at + 6].copy_from_slice(b"fffd");
        }
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    serde_json::from_str(&String::from_utf8_lossy(&bytes))
}
