//! Connects and logs in to an IMAP server.

use super::config::{Account, Security};
use crate::Call;
use async_imap::error::Error;
use async_imap::{Authenticator, Client};
use retoma_model::{ErrorKind, Failure};
use retoma_net::{TlsFiles, Trust, describe_error};
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

/// The response codes of RFC 5530 for a refusal that may pass.
const TRANSIENT_CODES: [&str; 4] = ["UNAVAILABLE", "INUSE", "LIMIT", "SERVERBUG"];

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync + std::fmt::Debug {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync + std::fmt::Debug> Stream for T {}

pub type Session = async_imap::Session<Box<dyn Stream>>;

pub fn create_refusal(doing: &str, reason: &str) -> Failure {
    // The library gives the text of a refusal inside a debug form.
    let reason =
        reason.rsplit_once("Some(\"").and_then(|(_, rest)| rest.rsplit_once("\")")).map_or(reason, |(text, _)| text);
    let permanent = !TRANSIENT_CODES.iter().any(|code| reason.contains(code));
    Failure { permanent, ..Failure::new(ErrorKind::Mail, format!("{doing} was refused: {reason}")) }
}

pub fn classify_error(doing: &str, error: impl Into<Error>) -> Failure {
    let cause = match error.into() {
        Error::No(reason) | Error::Bad(reason) => return create_refusal(doing, &reason),
        Error::Validate(_) => {
            return Failure::expression(format!("{doing} failed: a field of `imap` holds a line break"));
        }
        // An error of the parser quotes the reply, which may be a whole message.
        Error::Io(error) if error.to_string().contains("during parsing") => "the reply is not IMAP".into(),
        Error::Io(error) => describe_error(&error),
        Error::Parse(_) => "the reply is not IMAP".into(),
        _ => "the connection was lost".into(),
    };
    Failure::new(ErrorKind::Network, format!("{doing} failed: {cause}"))
}

/// Gmail refuses a token with a second challenge, and gives its status after an empty answer.
struct XOAuth2(String);

impl Authenticator for XOAuth2 {
    type Response = String;

    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

pub async fn log_in(account: &Account<'_>, call: &Call<'_>) -> Result<Session, Failure> {
    let files = TlsFiles { ca: account.ca.clone(), ..TlsFiles::default() };
    let Some(oauth2) = account.oauth2 else {
        let login = connect(account, &files).await?.login(&account.user, &account.password).await;
        return login.map_err(|(error, _)| classify_error("the login", error));
    };
    let client = call.services.clients.get(&files, call.deadline).await?;
    let token = call.services.tokens.get(oauth2, client, call.deadline, call.mark).await?;
    let response = XOAuth2(format!("user={}\x01auth=Bearer {}\x01\x01", account.user, token.value));
    let login = connect(account, &files).await?.authenticate("XOAUTH2", response).await;
    login.inspect(|_| token.accepted()).map_err(|(error, _)| {
        let failure = classify_error("the login", error);
        Failure { permanent: failure.permanent && !token.refused(), ..failure }
    })
}

async fn connect(account: &Account<'_>, files: &TlsFiles) -> Result<Client<Box<dyn Stream>>, Failure> {
    let to_failure = |error: io::Error| classify_error("connecting", error);
    let socket = TcpStream::connect((account.host.as_str(), account.port)).await.map_err(to_failure)?;
    socket.set_nodelay(true).map_err(to_failure)?;
    let mut stream: Box<dyn Stream> = Box::new(socket);
    if account.security == Security::Tls {
        stream = start_tls(stream, account, files).await?;
    }
    let mut client = Client::new(stream);
    client
        .read_response()
        .await
        .map_err(to_failure)?
        .ok_or_else(|| classify_error("connecting", Error::ConnectionLost))?;
    if account.security == Security::StartTls {
        client.run_command_and_check_ok("STARTTLS", None).await.map_err(|error| classify_error("STARTTLS", error))?;
        client = Client::new(start_tls(client.into_inner(), account, files).await?);
    }
    Ok(client)
}

async fn start_tls(
    stream: Box<dyn Stream>,
    account: &Account<'_>,
    files: &TlsFiles,
) -> Result<Box<dyn Stream>, Failure> {
    let config =
        files.create_client_config(Trust::Verified).map_err(|text| Failure::new(ErrorKind::Mail, text).permanent())?;
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let handshake =
        async { connector.connect(account.host.clone().try_into().map_err(io::Error::other)?, stream).await };
    Ok(Box::new(handshake.await.map_err(|error| classify_error("starting TLS", error))?))
}
