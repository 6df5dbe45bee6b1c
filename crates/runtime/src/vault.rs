//! Encrypted values that outlive runs: secrets, OAuth2 tokens, named sessions, and what flows remember.

use crate::store_access::StoreAccess;
use crate::{Actor, Error, Result};
use futures_util::future::BoxFuture;
use retoma_machine::Memory;
use retoma_model::limits::parse_trusted;
use retoma_model::{Data, Millis, to_json};
use retoma_store::StoredValue;
use serde_json::{Map, Value, json};
use std::sync::Arc;
use std::time::Duration;

const SECRETS: &str = "secret";
pub(crate) const TOKENS: &str = "token";
pub(crate) const MEMORY: &str = "memory";
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Vault {
    access: Arc<StoreAccess>,
}

impl Vault {
    pub(crate) fn new(access: Arc<StoreAccess>) -> Self {
        Self { access }
    }

    pub(crate) async fn get_value(&self, space: &'static str, name: &str) -> Result<Option<Vec<u8>>> {
        self.access.store.get_value(space, name).await?.map(|stored| self.open_value(&stored)).transpose()
    }

    fn open_value(&self, StoredValue { space, name, body, .. }: &StoredValue) -> Result<Vec<u8>> {
        self.access
            .key
            .open(body)
            .ok_or_else(|| Error::Setup(format!("the stored {space} `{name}` cannot be decrypted")))
    }

    async fn get_text(&self, space: &'static str, name: &str) -> Result<Option<String>> {
        Ok(self.get_value(space, name).await?.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    pub(crate) fn seal_value(&self, space: &'static str, name: String, plain: &[u8]) -> StoredValue {
        StoredValue { space, name, body: self.access.key.seal(plain), expires_at: None }
    }

    /// From the environment variable of that name, else from the store.
    pub async fn get_secret(&self, name: &str) -> Result<String> {
        if let Some(value) = std::env::var(name).ok().filter(|value| !value.is_empty()) {
            return Ok(value);
        }
        let missing =
            || Error::Setup(format!("the secret `{name}` is not set: export it, or run `retoma secret set {name}`"));
        self.get_text(SECRETS, name).await?.ok_or_else(missing)
    }

    pub(crate) async fn get_secrets(&self, names: &[String]) -> Result<Data> {
        let mut secrets = Map::new();
        for name in names {
            secrets.insert(name.clone(), self.get_secret(name).await?.into());
        }
        Ok(Value::Object(secrets).into())
    }

    pub async fn set_secret(&self, actor: &Actor, name: &str, value: &str) -> Result<()> {
        if name.is_empty() || name.contains(|c: char| c.is_control() || c == '=') || value.is_empty() {
            return Err(Error::Invalid("a secret needs a value, and a name without `=`".into()));
        }
        let entry = actor.create_entry(&self.access.store, "secret.set", json!({"name": name}));
        Ok(self.access.store.put_value(self.seal_value(SECRETS, name.into(), value.as_bytes()), Some(entry)).await?)
    }

    pub async fn remove_secret(&self, actor: &Actor, name: &str) -> Result<()> {
        let entry = actor.create_entry(&self.access.store, "secret.remove", json!({"name": name}));
        let was_stored = self.access.store.delete_value(SECRETS, name, entry).await?;
        was_stored.then_some(()).ok_or_else(|| Error::NotFound(format!("there is no stored secret `{name}`")))
    }

    pub async fn get_secret_names(&self) -> Result<Vec<String>> {
        Ok(self.access.store.get_value_names(SECRETS).await?)
    }

    /// The name is hashed, since a key such as a taxpayer's number is data too.
    fn hash_memory_key(&self, flow: &str, key: &str) -> String {
        self.access.key.name(&to_json(&(flow, key)))
    }

    /// The value is one line of JSON. Its marks, if it has any, are a second one.
    pub(crate) fn seal_memory(&self, flow: &str, key: &str, memory: &Memory) -> StoredValue {
        let mut plain = to_json(&memory.value);
        if !memory.marks.is_empty() {
            plain.push(b'\n');
            plain.extend(to_json(&memory.marks));
        }
        StoredValue {
            expires_at: memory.expires_at,
            ..self.seal_value(MEMORY, self.hash_memory_key(flow, key), &plain)
        }
    }

    pub(crate) async fn recall(&self, flow: &str, key: &str) -> Result<Option<Memory>> {
        let name = self.hash_memory_key(flow, key);
        let Some(stored) = self.access.store.get_value(MEMORY, &name).await? else { return Ok(None) };
        let plain = self.open_value(&stored)?;
        let mut lines = plain.split(|byte| *byte == b'\n');
        let value = lines.next().and_then(|json| parse_trusted(json).ok());
        let marks = lines.next().and_then(|json| parse_trusted(json).ok()).unwrap_or_default();
        Ok(value.map(|value| Memory { value, marks, expires_at: stored.expires_at }))
    }

    fn get_lock_name(&self, name: &str) -> String {
        format!("lock/{}", self.access.key.name(name.as_bytes()))
    }

    /// A lease is its holder's node and its expiry. One process locks a name once at a time, so its own is stale.
    async fn acquire_lock(&self, name: &str, duration: Duration) -> Result<String> {
        let store = &self.access.store;
        loop {
            let (stored, now) = (store.get_shared(name).await?, store.now());
            let is_held = match stored.as_deref().and_then(|lease| lease.split_once(' ')) {
                Some((node, expiry))
                    if node != store.node() && expiry.parse().is_ok_and(|expiry: Millis| expiry > now) =>
                {
                    store.is_alive(node).await?
                }
                _ => false,
            };
            let lease = format!("{} {}", store.node(), now + duration.as_millis() as Millis);
            if !is_held && store.swap_shared(name, stored.as_deref(), &lease).await? {
                return Ok(lease);
            }
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    }
}

impl retoma_steps::Vault for Vault {
    fn get(&self, name: &str) -> BoxFuture<'_, std::result::Result<Option<String>, String>> {
        let name = self.access.key.name(name.as_bytes());
        Box::pin(async move { self.get_text(TOKENS, &name).await.map_err(|cause| cause.to_string()) })
    }

    fn put(
        &self,
        name: &str,
        value: &str,
        lifetime: Option<Duration>,
    ) -> BoxFuture<'_, std::result::Result<(), String>> {
        let expires_at = lifetime.map(|lifetime| self.access.now() + lifetime.as_millis() as Millis);
        let value = StoredValue {
            expires_at,
            ..self.seal_value(TOKENS, self.access.key.name(name.as_bytes()), value.as_bytes())
        };
        Box::pin(async move { self.access.store.put_value(value, None).await.map_err(|cause| cause.to_string()) })
    }

    fn lock(&self, name: &str, duration: Duration) -> BoxFuture<'_, std::result::Result<String, String>> {
        let name = self.get_lock_name(name);
        Box::pin(async move { self.acquire_lock(&name, duration).await.map_err(|cause| cause.to_string()) })
    }

    fn unlock(&self, name: &str, lease: String) -> BoxFuture<'_, ()> {
        let name = self.get_lock_name(name);
        // If this fails, the lease expires.
        Box::pin(async move { drop(self.access.store.swap_shared(&name, Some(&lease), "").await) })
    }
}
