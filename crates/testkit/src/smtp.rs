//! An SMTP server that records the mails it accepts.

use crate::Authority;
use crate::listener::{Listener, Wire};
use base64::prelude::*;
use mail_parser::MessageParser;
use rustls::ServerConfig;
use std::io;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy)]
pub enum MailSecurity<'a> {
    Plain,
    StartTls(&'a Authority),
    Tls(&'a Authority),
}

#[derive(Clone, Debug, Default)]
pub struct ReceivedMail {
    /// The envelope's sender.
    pub from: String,
    /// The envelope's recipients, copies included.
    pub to: Vec<String>,
    pub subject: String,
    pub text: String,
    pub html: String,
    /// File names, with their contents.
    pub attachments: Vec<(String, Vec<u8>)>,
    /// The message as it was sent.
    pub raw: String,
    pub encrypted: bool,
}

#[derive(Default)]
struct State {
    login: Option<(String, String)>,
    faults: Vec<(String, Option<String>)>,
    mails: Vec<ReceivedMail>,
}

pub struct MailServer {
    url: String,
    state: Arc<Mutex<State>>,
    _listener: Listener,
}

impl MailServer {
    pub fn start(security: MailSecurity) -> Self {
        let (scheme, authority) = match security {
            MailSecurity::Plain => ("smtp", None),
            MailSecurity::StartTls(authority) => ("smtp+starttls", Some(authority)),
            MailSecurity::Tls(authority) => ("smtps", Some(authority)),
        };
        let (state, tls) = (Arc::<Mutex<State>>::default(), authority.map(|authority| authority.server_config(false)));
        let shared = state.clone();
        let listener = Listener::start(move |stream| converse(stream, tls.as_ref(), scheme == "smtps", &shared));
        let query = authority.map(|authority| format!("?ca={}", authority.path().display())).unwrap_or_default();
        Self { url: format!("{scheme}://127.0.0.1:{}{query}", listener.port), state, _listener: listener }
    }

    /// A value for `RETOMA_SMTP`, without credentials. It trusts the server's authority.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Takes no mail without this login. For XOAUTH2, `password` is the access token.
    pub fn require_login(&self, user: &str, password: &str) {
        self.state.lock().unwrap().login = Some((user.into(), password.into()));
    }

    /// Answers the next `command` (`EHLO`, `MAIL`, `RCPT`, `DATA`, or `.` for the end of a message) with `reply`.
    pub fn refuse_once(&self, command: &str, reply: &str) {
        self.state.lock().unwrap().faults.push((command.into(), Some(reply.into())));
    }

    /// Hangs up at the next `command`. At `.` it keeps the mail first.
    pub fn hang_up_once(&self, command: &str) {
        self.state.lock().unwrap().faults.push((command.into(), None));
    }

    pub fn mails(&self) -> Vec<ReceivedMail> {
        self.state.lock().unwrap().mails.clone()
    }
}

fn converse(
    stream: &TcpStream,
    tls: Option<&Arc<ServerConfig>>,
    mut encrypted: bool,
    state: &Mutex<State>,
) -> io::Result<()> {
    let mut wire = Wire::new(stream, tls.filter(|_| encrypted));
    let take_fault = |command: &str| {
        let faults = &mut state.lock().unwrap().faults;
        faults.iter().position(|(at, _)| at == command).map(|at| faults.remove(at).1)
    };
    let login = state.lock().unwrap().login.clone();
    let (mut mail, mut admitted) = (ReceivedMail::default(), login.is_none());
    wire.send("220 localhost ready\r\n")?;
    loop {
        let line = wire.line()?;
        let command = line.split(' ').next().unwrap_or_default().to_ascii_uppercase();
        let address = || line.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        let reply = match (command.as_str(), take_fault(&command)) {
            (_, Some(None)) => return Ok(()),
            (_, Some(Some(reply))) => reply,
            ("EHLO", _) if tls.is_some() && !encrypted => "250-localhost\r\n250 STARTTLS".into(),
            ("EHLO", _) => "250-localhost\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250 AUTH PLAIN XOAUTH2".into(),
            ("STARTTLS", _) => {
                wire.send("220 go ahead\r\n")?;
                (wire, encrypted) = (Wire::new(stream, tls), true);
                continue;
            }
            ("AUTH", _) => {
                let encode = |(user, password): &_| match line.contains("XOAUTH2") {
                    true => BASE64_STANDARD.encode(format!("user={user}\x01auth=Bearer {password}\x01\x01")),
                    false => BASE64_STANDARD.encode(format!("\0{user}\0{password}")),
                };
                admitted = login.as_ref().is_none_or(|login| line.ends_with(&encode(login)));
                if admitted { "235 welcome" } else { "535 wrong user or password" }.into()
            }
            ("MAIL", _) if !admitted => "530 log in first".into(),
            ("MAIL", _) => {
                mail = ReceivedMail { from: address(), encrypted, ..ReceivedMail::default() };
                "250 ok".into()
            }
            ("RCPT", _) => {
                mail.to.push(address());
                "250 ok".into()
            }
            ("DATA", _) => {
                wire.send("354 go ahead\r\n")?;
                let received = read_message(&mut wire, std::mem::take(&mut mail))?;
                let reply = take_fault(".").unwrap_or(Some("250 queued".into()));
                if reply.as_ref().is_none_or(|reply| reply.starts_with('2')) {
                    state.lock().unwrap().mails.push(received);
                }
                let Some(reply) = reply else { return Ok(()) };
                reply
            }
            ("QUIT", _) => return wire.send("221 bye\r\n"),
            _ => "250 ok".into(),
        };
        wire.send(reply + "\r\n")?;
    }
}

fn read_message(wire: &mut Wire, envelope: ReceivedMail) -> io::Result<ReceivedMail> {
    let mut raw = String::new();
    loop {
        match wire.line()?.as_str() {
            "." => break,
            line => raw.extend([line.strip_prefix('.').unwrap_or(line), "\r\n"]),
        }
    }
    let message = MessageParser::new().parse(&raw).ok_or(io::ErrorKind::InvalidData)?;
    let attachments = message
        .attachments()
        .map(|part| (part.attachment_name().unwrap_or_default().to_owned(), part.decoded().to_vec()));
    Ok(ReceivedMail {
        subject: message.subject().unwrap_or_default().into(),
        text: message.body_text(0).unwrap_or_default().trim_end().replace("\r\n", "\n"),
        html: message.body_html(0).unwrap_or_default().trim_end().into(),
        attachments: attachments.collect(),
        raw: raw.clone(),
        ..envelope
    })
}
