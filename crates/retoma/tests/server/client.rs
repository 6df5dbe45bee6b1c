//! A small HTTP client. It speaks 1.0, so that a reply ends with its connection and is never chunked.

use retoma_testkit::wait_until;
use serde_json::Value;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

pub const TOKEN: &str = "token-of-the-tests";

#[derive(Clone)]
pub struct Client {
    pub address: String,
    headers: Vec<(&'static str, String)>,
    patience: Duration,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Client {
    pub fn new(address: &str) -> Self {
        Self { address: address.into(), headers: Vec::new(), patience: Duration::from_secs(60) }.bearer(TOKEN)
    }

    pub fn anonymous(&self) -> Self {
        Self { headers: Vec::new(), ..self.clone() }
    }

    pub fn bearer(&self, token: &str) -> Self {
        self.anonymous().header("Authorization", &format!("Bearer {token}"))
    }

    pub fn header(&self, name: &'static str, value: &str) -> Self {
        Self { headers: [&self.headers[..], &[(name, value.into())]].concat(), ..self.clone() }
    }

    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(self.patience)).map(|()| stream)
    }

    /// Sends a request and leaves its answer to be read.
    pub fn send(&self, method: &str, path: &str, body: &str) -> io::Result<TcpStream> {
        self.send_bytes(method, path, body.as_bytes())
    }

    pub fn send_bytes(&self, method: &str, path: &str, body: &[u8]) -> io::Result<TcpStream> {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{method} {path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        let mut stream = self.connect()?;
        stream.write_all(&[head.as_bytes(), body].concat()).map(|()| stream)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.request("GET", path, "")
    }

    pub fn post(&self, path: &str, body: &str) -> Answer {
        self.request("POST", path, body)
    }

    pub fn request(&self, method: &str, path: &str, body: &str) -> Answer {
        self.send(method, path, body).and_then(Answer::read).unwrap()
    }

    pub fn post_form(&self, path: &str, body: &str) -> Answer {
        self.header("Content-Type", "application/x-www-form-urlencoded").post(path, body)
    }

    /// A client with the cookie that `answer` has set.
    #[track_caller]
    pub fn with_session(&self, answer: &Answer) -> Self {
        let cookie = answer.header("set-cookie").unwrap_or_else(|| panic!("{answer:?}")).split(';').next().unwrap();
        self.anonymous().header("Host", "localhost").header("Cookie", cookie)
    }

    /// A client with a new token. `flows` is empty for all.
    #[track_caller]
    pub fn create_token(&self, name: &str, role: &str, flows: &[&str]) -> Self {
        let body = serde_json::json!({"name": name, "role": role, "flows": flows}).to_string();
        self.bearer(self.post("/api/tokens", &body).json(200)["token"].as_str().unwrap())
    }

    /// Starts a run, and gives its id.
    #[track_caller]
    pub fn start(&self, flow: &str) -> String {
        self.post(&format!("/api/flows/{flow}/runs"), "").id(202)
    }

    pub fn run_to_end(&self, flow: &str, input: &str) -> Answer {
        self.post(&format!("/api/flows/{flow}/runs?wait=true"), input)
    }

    #[track_caller]
    pub fn runs(&self, query: &str) -> Vec<Value> {
        self.get(&format!("/api/runs?{query}")).json(200)["runs"].as_array().unwrap().clone()
    }

    /// Waits until a run has that status, and gives the run. Any other ending fails the test.
    pub fn wait_for(&self, id: &str, status: &str) -> Value {
        let mut run = Value::Null;
        wait_until(&format!("run {id} is {status}"), || {
            run = serde_json::from_str(&self.get(&format!("/api/runs/{id}")).body).unwrap();
            assert!(run["status"] == status || run["ended_at"].is_null(), "{run:#}");
            run["status"] == status
        });
        run
    }
}

impl Answer {
    pub fn read(mut stream: TcpStream) -> io::Result<Self> {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Self { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!((self.status, self.header("content-type")), (status, Some("application/json")), "{self:#?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn id(&self, status: u16) -> String {
        self.json(status)["id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn problem(&self, status: u16, says: &str) -> Value {
        assert_eq!((self.status, self.header("content-type")), (status, Some("application/problem+json")), "{self:#?}");
        let problem: Value = serde_json::from_str(&self.body).unwrap();
        assert!(problem["status"] == status && problem["detail"].as_str().unwrap().contains(says), "{problem:#}");
        problem
    }
}
