//! A web server that can also hang and break off.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<String>,
    pub body: Vec<u8>,
    pub delay: Duration,
    pub fault: Option<Fault>,
    pub keeps_alive: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Says nothing until the browser hangs up, which is logged as `DROPPED`.
    Hang,
    /// Promises more than it sends.
    BreakOff,
    /// Closes the connection without an answer.
    Drop,
}

/// `{other}` in the body stands for this server under another site's name.
pub fn html(body: &str) -> Reply {
    let headers = vec!["Content-Type: text/html; charset=utf-8".into()];
    Reply { status: 200, headers, body: format!("<!doctype html>{body}").into(), ..Reply::default() }
}

pub fn status(status: u16) -> Reply {
    Reply { status, ..Reply::default() }
}

pub fn hang() -> Reply {
    Reply { fault: Some(Fault::Hang), ..Reply::default() }
}

impl Reply {
    pub fn with(mut self, header: &str) -> Self {
        self.headers.push(header.into());
        self
    }

    pub fn keep_alive(self) -> Self {
        Self { keeps_alive: true, ..self }
    }

    pub fn slow(self) -> Self {
        Self { delay: Duration::from_millis(300), ..self }
    }
}

pub struct Site {
    pub port: u16,
    log: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone)]
pub struct Request {
    /// As in `GET /path`.
    pub line: String,
    pub cookie: String,
    pub body: String,
    pub is_on_reused_connection: bool,
}

impl Site {
    pub fn serve(routes: Vec<(&'static str, Reply)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), log: Arc::default() };
        let (routes, log) = (Arc::new(routes), site.log.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (routes, log) = (routes.clone(), log.clone());
                thread::spawn(move || (0..).try_for_each(|index| answer(&stream, index > 0, &routes, &log)));
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().iter().filter(|request| request.line != "GET /favicon.ico").cloned().collect()
    }

    pub fn count(&self, line: &str) -> usize {
        self.requests().iter().filter(|request| request.line == line).count()
    }
}

/// `None` ends the connection.
fn answer(
    mut stream: &TcpStream,
    is_on_reused_connection: bool,
    routes: &[(&str, Reply)],
    log: &Mutex<Vec<Request>>,
) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = vec![0; header("Content-Length: ").parse().unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let line = head.first()?.rsplit_once(' ')?.0;
    let path = line.split([' ', '?']).nth(1)?;
    let request = Request {
        line: line.into(),
        cookie: header("Cookie: ").into(),
        body: String::from_utf8_lossy(&body).into(),
        is_on_reused_connection,
    };
    log.lock().unwrap().push(request.clone());

    let mut reply = routes.iter().find(|route| route.0 == path).map_or(status(404), |route| route.1.clone());
    if reply.fault == Some(Fault::Hang) {
        let _ = reader.read(&mut [0]);
        log.lock().unwrap().push(Request { line: format!("DROPPED {path}"), ..request });
        return None;
    }
    if reply.fault == Some(Fault::Drop) {
        return None;
    }
    if let Ok(text) = str::from_utf8(&reply.body) {
        reply.body = text.replace("{other}", &format!("http://localhost:{}", stream.local_addr().ok()?.port())).into();
    }
    thread::sleep(reply.delay);
    let length = reply.body.len() + usize::from(reply.fault == Some(Fault::BreakOff));
    let headers: String = reply.headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    let connection = if reply.keeps_alive { "keep-alive" } else { "close" };
    let head = format!(
        "HTTP/1.1 {} X\r\nContent-Length: {length}\r\nConnection: {connection}\r\nCache-Control: no-store\r\n{headers}\r\n",
        reply.status
    );
    stream.write_all(&[head.as_bytes(), &reply.body].concat()).ok().filter(|()| reply.keeps_alive)
}
