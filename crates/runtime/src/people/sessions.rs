//! Signing in and out. A session is known by a random secret, of which only a hash is stored.

use super::{People, Principal, PrincipalKind, hash_secret, normalize_name, password};
use crate::{Actor, Error, Grant, Result, Via};
use retoma_mask::random_text;
use retoma_model::{Millis, Role};
use retoma_store::StoredPrincipal;
use serde_json::{Value, json};

const MAX_ATTEMPT_COUNT: u64 = 5;
const ATTEMPT_WINDOW: Millis = 60_000;

impl People<'_> {
    /// How long a session lasts.
    pub const LIFETIME: Millis = 7 * 86_400_000;
    /// A change at the identity provider is noticed only at the next sign-in.
    pub const SSO_LIFETIME: Millis = 12 * 3_600_000;

    async fn open_session(&self, stored: &StoredPrincipal, lifetime: Millis) -> Result<Option<String>> {
        let Some(principal) = Principal::from_stored(stored) else { return Ok(None) };
        let entry =
            principal.to_actor(Via::Console).create_entry(self.0, "session.open", json!({"kind": principal.kind}));
        let secret = random_text::<40>();
        Ok(self
            .0
            .add_session(&hash_secret(&secret), Some(stored), self.0.now() + lifetime, entry)
            .await?
            .then_some(secret))
    }

    /// Attempts are counted for each name across all nodes, whether or not it exists.
    async fn check_password(&self, name: &str, password: &str) -> Result<Option<StoredPrincipal>> {
        let name = normalize_name(&name[..name.floor_char_boundary(super::MAX_NAME_LENGTH)]);
        let stored = self.0.get_principal(&name).await?.filter(|stored| stored.kind == PrincipalKind::User.as_str());
        // An unknown name may be a password that was typed into the wrong field.
        let counter = if stored.is_some() { name.clone() } else { hash_secret(&name)[..8].into() };
        if self.0.count_sign_in_attempt(&counter, ATTEMPT_WINDOW).await? > MAX_ATTEMPT_COUNT {
            return Err(Error::TooManyAttempts);
        }
        if password::verify_password(password, stored.as_ref().map(|stored| &*stored.credential)).await? {
            return Ok(stored);
        } else if stored.is_some() {
            let entry = Actor::new_person(&name, Role::Viewer, Via::Console).create_entry(
                self.0,
                "session.refuse",
                Value::Null,
            );
            self.0.add_audit_entry(entry).await?;
        }
        Ok(None)
    }

    /// Each way to sign in returns the session's secret, or `None` for a wrong credential.
    pub async fn sign_in_by_password(&self, name: &str, password: &str) -> Result<Option<String>> {
        let Some(stored) = self.check_password(name, password).await? else { return Ok(None) };
        self.open_session(&stored, Self::LIFETIME).await
    }

    pub async fn sign_in_by_token(&self, token: &str) -> Result<Option<String>> {
        let Some(stored) = self.find_stored_token(token).await? else { return Ok(None) };
        self.open_session(&stored, Self::LIFETIME).await
    }

    /// For a `subject` that the identity provider has vouched for. Its first sign-in gives it its name for good.
    pub async fn sign_in_by_provider(&self, subject: &str, name: &str, grant: &Grant) -> Result<Option<String>> {
        let actor = Actor::new_person("identity provider", Role::Admin, Via::Console);
        let Some(stored) = self.0.find_principal(PrincipalKind::Sso.as_str(), subject).await? else {
            let stored = self.add(&actor, name, PrincipalKind::Sso, grant, subject.into()).await?;
            return self.open_session(&stored, Self::SSO_LIFETIME).await;
        };
        if Principal::from_stored(&stored).is_none_or(|principal| principal.grant != *grant) {
            self.set_grant(&actor, &stored.name, grant).await?;
        }
        self.open_session(&stored, Self::SSO_LIFETIME).await
    }

    /// Removes the user of a `subject` to which the identity provider no longer gives a role.
    pub async fn remove_subject(&self, subject: &str) -> Result<()> {
        let Some(stored) = self.0.find_principal(PrincipalKind::Sso.as_str(), subject).await? else { return Ok(()) };
        self.remove(&Actor::new_person("identity provider", Role::Admin, Via::Console), &stored.name, false).await
    }

    /// For an actor who has no account. The caller derives `secret` from that actor's credential.
    pub async fn add_session(&self, actor: &Actor, secret: &str) -> Result<()> {
        let entry = actor.create_entry(self.0, "session.open", Value::Null);
        Ok(self.0.add_session(&hash_secret(secret), None, self.0.now() + Self::LIFETIME, entry).await.map(drop)?)
    }

    /// The outer `None` means that there is no such session, and the inner one that it has no account.
    pub async fn find_session(&self, secret: &str) -> Result<Option<Option<Principal>>> {
        Ok(match self.0.get_session(&hash_secret(secret)).await? {
            Some(Some(stored)) => Principal::from_stored(&stored).map(Some),
            other => other.map(|_| None),
        })
    }

    pub async fn sign_out(&self, actor: &Actor, secret: &str) -> Result<()> {
        let entry = actor.create_entry(self.0, "session.close", Value::Null);
        Ok(self.0.remove_session(&hash_secret(secret), entry).await.map(drop)?)
    }

    /// Returns false if `current` is not the actor's password.
    pub async fn change_own_password(&self, actor: &Actor, current: &str, new: &str) -> Result<bool> {
        match self.check_password(&actor.name, current).await? {
            Some(_) => self.set_password(actor, &actor.name, new).await.map(|()| true),
            None => Ok(false),
        }
    }
}
