//! Logs in to an SSH server by key, by password, or by both.

use super::address::Server;
use super::connection::HostKeyCheck;
use crate::files::Problem;
use russh::MethodKind;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse};
use russh::keys::{PrivateKey, PrivateKeyWithHashAlg, decode_secret_key};
use std::sync::Arc;

/// The password is offered once, since servers lock an account after a few wrong ones.
pub async fn log_in(handle: &mut Handle<HostKeyCheck>, server: &Server) -> Result<(), Problem> {
    let user = &server.user;
    let result = match &server.key {
        Some(key) => {
            let key = load_key(key, server).await?;
            let hash = if key.algorithm().is_rsa() { handle.best_supported_rsa_hash().await? } else { None };
            let hash = hash.unwrap_or(Some(russh::keys::HashAlg::Sha256));
            handle.authenticate_publickey(user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await?
        }
        None => handle.authenticate_none(user).await?,
    };
    let AuthResult::Failure { remaining_methods, .. } = result else { return Ok(()) };
    let is_accepted = match &server.password {
        Some(password) if remaining_methods.contains(&MethodKind::Password) => {
            handle.authenticate_password(user, password).await?.success()
        }
        Some(password) if remaining_methods.contains(&MethodKind::KeyboardInteractive) => {
            answer_prompts(handle, user, password).await?
        }
        Some(_) if server.key.is_none() && !handle.is_closed() => {
            return Err("the server does not take passwords; give `key` in the `sftp` section".into());
        }
        _ => false,
    };
    match (is_accepted, &server.key, &server.password) {
        (true, ..) => Ok(()),
        _ if handle.is_closed() => {
            Err(Problem::from_network("the server closed the connection during the login".into()))
        }
        (_, None, None) => Err(format!("`{user}` has no `password` or `key`; give one in the `sftp` section").into()),
        (_, Some(_), None) => Err(format!("the server refused the key of `{user}`").into()),
        (_, None, Some(_)) => Err(format!("the server refused the password of `{user}`").into()),
        (_, Some(_), Some(_)) => Err(format!("the server refused the key or the password of `{user}`").into()),
    }
}

async fn answer_prompts(handle: &mut Handle<HostKeyCheck>, user: &str, password: &str) -> Result<bool, Problem> {
    let (mut response, mut password) =
        (handle.authenticate_keyboard_interactive_start(user, None).await?, Some(password));
    loop {
        let answers = match response {
            KeyboardInteractiveAuthResponse::Success => return Ok(true),
            KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } if prompts.is_empty() => Vec::new(),
            KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. }
                if prompts.len() == 1
                    && let Some(password) = password.take() =>
            {
                vec![password.into()]
            }
            _ => return Ok(false),
        };
        response = handle.authenticate_keyboard_interactive_respond(answers).await?;
    }
}

/// No error quotes `key`, which may be the key itself.
async fn load_key(key: &str, server: &Server) -> Result<PrivateKey, Problem> {
    let (is_text, file) = (key.contains("PRIVATE KEY") || key.contains("PuTTY-User-Key"), server.directory.join(key));
    let (key, passphrase) = (key.to_owned(), server.passphrase.clone());
    // Deriving the key from a passphrase is slow by design.
    let decode = move || -> Result<_, Problem> {
        let text = if is_text { Ok(key) } else { std::fs::read_to_string(file) };
        let text = text.map_err(|error| format!("the file of `key` cannot be read: {error}"))?;
        let key = decode_secret_key(&text, passphrase.as_deref());
        Ok(key.map_err(|error| format!("`key` is not a private key, or `passphrase` is wrong or missing ({error})"))?)
    };
    tokio::task::spawn_blocking(decode).await.map_err(std::io::Error::from)?
}
