//! Passwords, as Argon2id hashes with OWASP's least parameters: 19 MiB and two passes.

use crate::{Error, Result};
use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use std::time::Duration;
use tokio::sync::Semaphore;

const LENGTHS: std::ops::RangeInclusive<usize> = 12..=1000;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);

/// One hash at a time, so that a flood of attempts cannot take the memory or the cores that runs need.
async fn run_alone<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    static TURN: Semaphore = Semaphore::const_new(1);
    let permit = tokio::time::timeout(QUEUE_TIMEOUT, TURN.acquire()).await.map_err(|_| Error::TooManyAttempts)?;
    tokio::task::spawn_blocking(move || (work(), drop(permit)).0).await.map_err(|cause| Error::Setup(cause.to_string()))
}

pub async fn hash_password(password: &str) -> Result<String> {
    if !LENGTHS.contains(&password.chars().count()) {
        return Err(Error::Invalid(format!("a password has from {} to {} characters", LENGTHS.start(), LENGTHS.end())));
    }
    let password = password.to_owned();
    let hash = run_alone(move || Argon2::default().hash_password(password.as_bytes())).await?;
    hash.map(|hash| hash.to_string()).map_err(|cause| Error::Setup(format!("cannot hash the password: {cause}")))
}

/// Without a hash it takes as long, so that the time does not tell which users exist.
pub async fn verify_password(password: &str, hash: Option<&str>) -> Result<bool> {
    let (password, hash) = (password.to_owned(), hash.map(String::from));
    run_alone(move || match hash {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), hash.as_str()).is_ok(),
        None => (std::hint::black_box(Argon2::default().hash_password(password.as_bytes())), false).1,
    })
    .await
}
