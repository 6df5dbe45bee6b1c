//! Users and API tokens. None of this needs the store's key.

mod password;
mod sessions;

use crate::{Actor, Error, Result, RunRepository, Via};
use retoma_mask::random_text;
use retoma_model::{Millis, Role, json_text};
use retoma_store::{Store, StoredPrincipal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Lets scanners of leaked credentials recognise a token.
const TOKEN_PREFIX: &str = "retoma_";
const MAX_NAME_LENGTH: usize = 254;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Grant {
    pub role: Role,
    /// The only flows that the role applies to. Empty means all.
    #[serde(default)]
    pub flows: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PrincipalKind {
    User,
    /// A user of single sign-on.
    Sso,
    Token,
}

/// A user or a token.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Principal {
    pub name: String,
    pub kind: PrincipalKind,
    #[serde(flatten)]
    pub grant: Grant,
    pub created_at: Millis,
}

pub struct People<'a>(&'a Store);

impl Grant {
    pub fn covers(&self, flow: &str) -> bool {
        self.flows.is_empty() || self.flows.iter().any(|own| own == flow)
    }

    fn check(&self) -> Result<()> {
        match self.role == Role::Admin && !self.flows.is_empty() {
            true => Err(Error::Invalid("an admin cannot be limited to some flows".into())),
            false => Ok(()),
        }
    }
}

impl PrincipalKind {
    pub fn as_str(self) -> &'static str {
        ["user", "sso", "token"][self as usize]
    }
}

impl Principal {
    /// `None` for a row that this release cannot read, which then grants nothing.
    fn from_stored(stored: &StoredPrincipal) -> Option<Self> {
        let kinds = [PrincipalKind::User, PrincipalKind::Sso, PrincipalKind::Token];
        Some(Self {
            name: stored.name.clone(),
            kind: kinds.into_iter().find(|kind| kind.as_str() == stored.kind)?,
            grant: Grant { role: stored.role.parse().ok()?, flows: serde_json::from_str(&stored.flows).ok()? },
            created_at: stored.created_at,
        })
    }

    pub fn to_actor(&self, via: Via) -> Actor {
        Actor { name: self.name.clone(), grant: self.grant.clone(), via, is_token: self.kind == PrincipalKind::Token }
    }
}

/// Names are in lower case, so that two cannot differ by case alone.
fn normalize_name(name: &str) -> String {
    name.trim().to_lowercase()
}

fn hash_secret(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_string()
}

impl RunRepository {
    pub fn get_people(&self) -> People<'_> {
        People(&self.store)
    }
}

impl People<'_> {
    pub async fn list(&self) -> Result<Vec<Principal>> {
        Ok(self.0.list_principals().await?.iter().filter_map(Principal::from_stored).collect())
    }

    async fn get(&self, name: &str, is_token: bool) -> Result<Principal> {
        let found = self.0.get_principal(&normalize_name(name)).await?.as_ref().and_then(Principal::from_stored);
        let missing = || Error::NotFound(format!("there is no {} `{name}`", if is_token { "token" } else { "user" }));
        found.filter(|found| (found.kind == PrincipalKind::Token) == is_token).ok_or_else(missing)
    }

    pub async fn get_user(&self, name: &str) -> Result<Principal> {
        self.get(name, false).await
    }

    async fn add(
        &self,
        actor: &Actor,
        name: &str,
        kind: PrincipalKind,
        grant: &Grant,
        credential: String,
    ) -> Result<StoredPrincipal> {
        let name = normalize_name(name);
        let is_allowed = |c: char| c.is_alphanumeric() || "._-+@'".contains(c);
        if !(1..=MAX_NAME_LENGTH).contains(&name.len()) || !name.chars().all(is_allowed) || name.starts_with('.') {
            return Err(Error::Invalid(format!("a name has up to {MAX_NAME_LENGTH} letters, digits and . _ - + @")));
        }
        grant.check()?;
        let action = if kind == PrincipalKind::Token { "token.create" } else { "user.add" };
        let entry = actor.create_entry(self.0, action, json!({"name": name, "role": grant.role, "flows": grant.flows}));
        let (kind, role, flows) = (kind.as_str().into(), grant.role.as_str().into(), json_text(&grant.flows));
        let stored = StoredPrincipal { name, kind, role, flows, created_at: self.0.now(), credential };
        match self.0.add_principal(stored.clone(), entry).await? {
            true => Ok(stored),
            false => Err(Error::Refused(format!("a user or a token already has the name `{}`", stored.name))),
        }
    }

    pub async fn add_user(&self, actor: &Actor, name: &str, grant: &Grant, password: &str) -> Result<()> {
        self.add(actor, name, PrincipalKind::User, grant, password::hash_password(password).await?).await.map(drop)
    }

    /// Returns the token, of which only a hash is stored.
    pub async fn create_token(&self, actor: &Actor, name: &str, grant: &Grant) -> Result<String> {
        let token = format!("{TOKEN_PREFIX}{}", random_text::<40>());
        self.add(actor, name, PrincipalKind::Token, grant, hash_secret(&token)).await.map(|_| token)
    }

    pub async fn set_grant(&self, actor: &Actor, name: &str, grant: &Grant) -> Result<()> {
        grant.check()?;
        let name = self.get_user(name).await?.name;
        let entry =
            actor.create_entry(self.0, "user.change", json!({"name": name, "role": grant.role, "flows": grant.flows}));
        self.0
            .update_principal(&name, [Some(grant.role.as_str()), Some(&json_text(&grant.flows)), None], entry)
            .await?;
        Ok(())
    }

    /// Ends the user's sessions.
    pub async fn set_password(&self, actor: &Actor, name: &str, password: &str) -> Result<()> {
        let Principal { name, kind, .. } = self.get_user(name).await?;
        if kind == PrincipalKind::Sso {
            return Err(Error::Refused(format!(
                "`{name}` signs in at the identity provider, and has no password here"
            )));
        }
        let hash = password::hash_password(password).await?;
        let entry = actor.create_entry(self.0, "user.password", json!({"name": name}));
        Ok(self.0.update_principal(&name, [None, None, Some(&hash)], entry).await.map(drop)?)
    }

    /// Removes a user, or revokes a token, with its sessions.
    pub async fn remove(&self, actor: &Actor, name: &str, is_token: bool) -> Result<()> {
        let name = self.get(name, is_token).await?.name;
        let entry =
            actor.create_entry(self.0, if is_token { "token.revoke" } else { "user.remove" }, json!({"name": name}));
        Ok(self.0.remove_principal(&name, entry).await.map(drop)?)
    }

    async fn find_stored_token(&self, token: &str) -> Result<Option<StoredPrincipal>> {
        if !token.starts_with(TOKEN_PREFIX) {
            return Ok(None);
        }
        Ok(self.0.find_principal(PrincipalKind::Token.as_str(), &hash_secret(token)).await?)
    }

    pub async fn find_token(&self, token: &str) -> Result<Option<Principal>> {
        Ok(self.find_stored_token(token).await?.as_ref().and_then(Principal::from_stored))
    }
}
