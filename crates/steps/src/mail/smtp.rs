//! Talks to the mail server.

use super::settings::Security;
use super::tls_stream::TlsStream;
use super::{Mail, Mailer};
use crate::Services;
use crate::http::Token;
use crate::util::{before, timed_out};
use lettre::Address;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, AsyncTokioStream};
use lettre::transport::smtp::extension::{ClientId, Extension, MailParameter};
use lettre::transport::smtp::{Error, commands};
use retoma_model::{ErrorKind, Failure};
use retoma_net::{TlsFiles, Trust, describe_error};
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::time::Instant;

const QUIT_TIMEOUT: Duration = Duration::from_millis(250);

/// A recipient that the server has refused, while others got the mail.
pub struct RefusedRecipient {
    pub address: String,
    pub failure: Failure,
}

/// Whether a mail goes to the other recipients when the server defers one.
#[derive(Clone, Copy, PartialEq)]
pub enum OnDeferral {
    SendToNobody,
    SendToOthers,
}

impl Mailer {
    /// Fails unless one of the recipients in `to` is accepted.
    pub async fn send(
        &self,
        mail: Mail,
        on_deferral: OnDeferral,
        services: &Services,
        deadline: Option<Instant>,
    ) -> Result<Vec<RefusedRecipient>, Failure> {
        let (message, main_count) =
            mail.compose(&self.from).map_err(|text| Failure::new(ErrorKind::Mail, text).permanent())?;
        let late = |maybe_done| timed_out(format_args!("mailing through {}:{}", self.host, self.port), maybe_done);
        // Nothing before the message itself can deliver it.
        let preparing = async {
            let token = self.get_token(services, deadline).await?;
            let mut connection = self.connect().await?;
            self.log_in(&mut connection, token.as_deref()).await?;
            let refused = self.send_envelope(&mut connection, message.envelope().to(), main_count, on_deferral).await?;
            connection.command(commands::Data).await.map_err(|error| self.classify("sending", error))?;
            Ok((connection, refused))
        };
        let (mut connection, refused) = before(deadline, preparing).await.unwrap_or_else(|| Err(late(false)))?;
        let outcome = before(deadline, connection.message(&message.formatted())).await.ok_or_else(|| late(true))?;
        outcome.map_err(|error| Failure { maybe_done: error.status().is_none(), ..self.classify("sending", error) })?;
        // The mail is accepted, whatever the reply to QUIT is.
        before(deadline.into_iter().chain([Instant::now() + QUIT_TIMEOUT]).min(), connection.quit()).await;
        Ok(refused)
    }

    async fn get_token(&self, services: &Services, deadline: Option<Instant>) -> Result<Option<Arc<Token>>, Failure> {
        let Some(oauth2) = &self.oauth2 else { return Ok(None) };
        let client = services.clients.get(&self.get_tls_files(), deadline).await?;
        services.tokens.get(oauth2, client, deadline, &drop).await.map(Some)
    }

    async fn log_in(&self, connection: &mut AsyncSmtpConnection, token: Option<&Token>) -> Result<(), Failure> {
        let create_credentials = |secret: &str| Credentials::new(self.user.clone(), secret.into());
        let Some(token) = token else {
            if !self.user.is_empty() {
                let login = connection.auth(DEFAULT_MECHANISMS, &create_credentials(&self.password)).await;
                login.map_err(|error| self.classify("logging in", error))?;
            }
            return Ok(());
        };
        let login = async {
            let reply = connection
                .command(commands::Auth::new(Mechanism::Xoauth2, create_credentials(&token.value), None)?)
                .await?;
            // Gmail refuses a token with a challenge, and gives its status after an empty line.
            if reply.has_code(334) { connection.command("\r\n").await } else { Ok(reply) }
        };
        login.await.map(|_| token.accepted()).map_err(|error| {
            let permanent = error.is_permanent() && !token.refused();
            Failure { permanent, ..self.classify("logging in", error) }
        })
    }

    /// The first `main_count` of `recipients` are those of `to`.
    async fn send_envelope(
        &self,
        connection: &mut AsyncSmtpConnection,
        recipients: &[Address],
        main_count: usize,
        on_deferral: OnDeferral,
    ) -> Result<Vec<RefusedRecipient>, Failure> {
        let is_ascii = recipients.iter().chain([&self.from.email]).all(|address| address.to_string().is_ascii());
        let options = if is_ascii { Vec::new() } else { vec![MailParameter::SmtpUtfEight] };
        let sender = connection.command(commands::Mail::new(Some(self.from.email.clone()), options)).await;
        sender.map_err(|error| self.classify("naming the sender", error))?;
        let mut refused = Vec::<RefusedRecipient>::new();
        for (index, address) in recipients.iter().enumerate() {
            let Err(error) = connection.command(commands::Rcpt::new(address.clone(), Vec::new())).await else {
                continue;
            };
            let is_tolerated = error.is_permanent() || error.is_transient() && on_deferral == OnDeferral::SendToOthers;
            let mut failure = self.classify(&format!("naming the recipient {address}"), error);
            if !is_tolerated || index + 1 == main_count && refused.len() == index {
                failure.permanent &= refused.iter().all(|earlier| earlier.failure.permanent);
                return Err(failure);
            }
            refused.push(RefusedRecipient { address: address.to_string(), failure });
        }
        Ok(refused)
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, Failure> {
        let to_failure = |error: io::Error| self.create_failure(ErrorKind::Network, "connecting", &error);
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await.map_err(to_failure)?;
        match self.security {
            Security::Plain => self.greet(socket).await,
            Security::Tls => self.greet(self.start_tls(socket, b"").await?).await,
            Security::StartTls => {
                let socket = socket.into_std().map_err(to_failure)?;
                let copy = socket.try_clone().and_then(TcpStream::from_std).map_err(to_failure)?;
                let mut plain = self.greet(copy).await?;
                if !plain.server_info().supports_feature(Extension::StartTls) {
                    let cause = io::Error::other("the server does not offer STARTTLS");
                    return Err(self.create_failure(ErrorKind::Mail, "starting TLS", &cause).permanent());
                }
                plain.command(commands::Starttls).await.map_err(|error| self.classify("starting TLS", error))?;
                drop(plain);
                self.greet(self.start_tls(TcpStream::from_std(socket).map_err(to_failure)?, b"220 \r\n").await?).await
            }
        }
    }

    async fn greet(&self, stream: impl AsyncTokioStream + 'static) -> Result<AsyncSmtpConnection, Failure> {
        let connection = AsyncSmtpConnection::connect_with_transport(Box::new(stream), &ClientId::default()).await;
        connection.map_err(|error| self.classify("connecting", error))
    }

    async fn start_tls(&self, socket: TcpStream, greeting: &'static [u8]) -> Result<TlsStream, Failure> {
        let config = self.get_tls_files().create_client_config(Trust::Verified);
        let connector = tokio_rustls::TlsConnector::from(Arc::new(
            config.map_err(|text| Failure::new(ErrorKind::Mail, text).permanent())?,
        ));
        let handshake =
            async { connector.connect(self.host.clone().try_into().map_err(io::Error::other)?, socket).await };
        let stream =
            handshake.await.map_err(|error| self.create_failure(ErrorKind::Network, "starting TLS", &error))?;
        Ok(TlsStream { stream, greeting })
    }

    fn get_tls_files(&self) -> TlsFiles {
        TlsFiles { ca: self.ca.clone(), ..TlsFiles::default() }
    }

    fn classify(&self, doing: &str, error: Error) -> Failure {
        let kind = if error.status().is_some() || error.is_client() { ErrorKind::Mail } else { ErrorKind::Network };
        Failure {
            code: error.status().map_or(500, u16::from).into(),
            permanent: error.is_permanent() || error.is_client(),
            ..self.create_failure(kind, doing, &error)
        }
    }

    fn create_failure(&self, kind: ErrorKind, doing: &str, error: &(dyn std::error::Error + 'static)) -> Failure {
        Failure::new(
            kind,
            format!("mailing through {}:{} failed while {doing}: {}", self.host, self.port, describe_error(error)),
        )
    }
}
