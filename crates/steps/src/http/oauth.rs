//! OAuth2 tokens, shared by every run of the process. Those that a refresh token buys are shared by the whole store.

use super::config::{ClientAuth, OAuth2, Parse};
use super::exchange::exchange;
use super::reply::Reply;
use super::request::parse_url;
use crate::Vault;
use crate::config::text_of;
use crate::util::{before, sha256, timed_out};
use jiff::{SignedDuration, Timestamp};
use reqwest::header::ACCEPT;
use reqwest::{Client, Method};
use retoma_model::{ErrorKind, Failure, json_text, lock};
use retoma_net::http::{Target, describe_cause};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::Instant;
use url::form_urlencoded::byte_serialize;

/// A refresh outlives the step that began it, up to this long: abandoned halfway, it would lose a rotated token.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub struct Token {
    pub value: String,
    /// In Unix milliseconds.
    renew_at: Option<i64>,
    #[serde(skip)]
    refused: AtomicBool,
    /// It replaces a refused token, and has not been accepted yet.
    #[serde(skip)]
    on_trial: AtomicBool,
}

impl Token {
    pub fn accepted(&self) {
        self.on_trial.store(false, SeqCst);
    }

    /// Drops the token after a 401, and says whether a new one may help.
    pub fn refused(&self) -> bool {
        self.refused.store(true, SeqCst);
        !self.on_trial.load(SeqCst)
    }

    fn is_usable(&self) -> bool {
        !self.refused.load(SeqCst) && self.renew_at.is_none_or(|moment| Timestamp::now().as_millisecond() < moment)
    }
}

/// The state of one credential. Its scopes share it, since they spend the same refresh token.
#[derive(Default)]
struct Grant {
    /// By the rest of the token request.
    tokens: HashMap<String, Arc<Token>>,
    /// A rotated refresh token that the vault has not taken yet.
    unsaved: Option<String>,
}

pub struct Tokens {
    vault: Arc<dyn Vault>,
    grants: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Grant>>>>,
}

impl Tokens {
    pub fn new(vault: Arc<dyn Vault>) -> Self {
        Self { vault, grants: Mutex::default() }
    }

    /// `mark` takes each credential that must be masked.
    pub async fn get(
        &self,
        config: &OAuth2,
        client: Client,
        deadline: Option<Instant>,
        mark: &(dyn Fn(String) + Sync),
    ) -> Result<Arc<Token>, Failure> {
        let (identity, params) = (identify_grant(config).to_string(), config.params.flat().collect::<Vec<_>>());
        let variant = json!([config.client_secret.as_deref(), config.scope.strings(), params]).to_string();
        let grant = lock(&self.grants).entry(identity.clone()).or_default().clone();
        let getting = async {
            let mut grant = grant.lock_owned().await;
            if let Some(token) = grant.tokens.get(&variant).filter(|token| token.is_usable()) {
                return Ok(token.clone());
            }
            let (name, vault) = (format!("oauth2/{}", sha256(&identity)), self.vault.clone());
            let mut refresh = Refresh { config: config.clone(), name, variant, client, vault, seen: Vec::new() };
            let task = tokio::spawn(async move { (refresh.run(&mut grant).await, refresh.seen) });
            let (outcome, seen) = task.await.map_err(|problem| Failure::new(ErrorKind::Http, problem.to_string()))?;
            seen.into_iter().for_each(mark);
            outcome
        };
        let outcome = before(deadline, getting).await.unwrap_or_else(|| Err(timed_out("the request", false)));
        let token = outcome.map_err(|failure| Failure {
            text: format!("cannot get an OAuth2 token: {}", failure.text),
            // The step's own request has not been sent.
            maybe_done: false,
            ..failure
        })?;
        mark(token.value.clone());
        Ok(token)
    }

    /// Waits for refreshes under way, so that what they rotate is stored.
    pub async fn settle(&self) {
        let grants: Vec<_> = lock(&self.grants).values().cloned().collect();
        let waiting = async {
            for grant in grants {
                drop(grant.lock().await);
            }
        };
        before(Some(Instant::now() + Duration::from_secs(2)), waiting).await;
    }
}

/// It includes the flow's own refresh token, so that a new one given there takes over from a stored one.
pub fn identify_grant(config: &OAuth2) -> Value {
    json!([&*config.token_url, &*config.client_id, config.refresh_token.as_deref()])
}

struct Refresh {
    config: OAuth2,
    /// Of the credential, in the vault.
    name: String,
    variant: String,
    client: Client,
    vault: Arc<dyn Vault>,
    /// The credentials met on the way.
    seen: Vec<String>,
}

impl Refresh {
    async fn run(&mut self, grant: &mut Grant) -> Result<Arc<Token>, Failure> {
        let refused = grant.tokens.get(&self.variant).filter(|old| old.refused.load(SeqCst)).cloned();
        let token = match self.config.refresh_token.clone() {
            Some(first) => {
                let vault = self.vault.clone();
                let lease = vault.lock(&self.name, 2 * REFRESH_TIMEOUT).await.map_err(vault_failure)?;
                let outcome = self.refresh_under_lock(first.0, refused.as_deref(), grant).await;
                // While a rotated token is unsaved, the stored one is spent, so others must wait for the lease to expire.
                if grant.unsaved.is_none() {
                    vault.unlock(&self.name, lease).await;
                }
                outcome?
            }
            None => create_token(&self.ask(None).await?)?,
        };
        token.on_trial.fetch_and(refused.is_some(), SeqCst);
        Ok(grant.tokens.entry(self.variant.clone()).insert_entry(Arc::new(token)).get().clone())
    }

    async fn refresh_under_lock(
        &mut self,
        first: String,
        refused: Option<&Token>,
        grant: &mut Grant,
    ) -> Result<Token, Failure> {
        self.save_rotated(grant).await?;
        let token_name = format!("{}/{}", self.name, sha256(&self.variant));
        let stored = self.vault.get(&token_name).await.map_err(vault_failure)?;
        let is_current =
            |token: &Token| token.is_usable() && refused.is_none_or(|refused| refused.value != token.value);
        if let Some(token) = stored.and_then(|json| serde_json::from_str(&json).ok()).filter(is_current) {
            return Ok(token);
        }
        let refresh_token = self.vault.get(&self.name).await.map_err(vault_failure)?.unwrap_or(first);
        self.seen.push(refresh_token.clone());
        let answer = self.ask(Some(&refresh_token)).await?;
        grant.unsaved = get_field(&answer, "refresh_token").filter(|new| *new != refresh_token);
        self.seen.extend(grant.unsaved.clone());
        self.save_rotated(grant).await?;
        let token = create_token(&answer)?;
        self.vault.put(&token_name, &json_text(&token), None).await.map_err(vault_failure).map(|()| token)
    }

    async fn save_rotated(&self, grant: &mut Grant) -> Result<(), Failure> {
        if let Some(rotated) = &grant.unsaved {
            self.vault.put(&self.name, rotated, None).await.map_err(vault_failure)?;
            grant.unsaved = None;
        }
        Ok(())
    }

    async fn ask(&self, refresh_token: Option<&str>) -> Result<Value, Failure> {
        let OAuth2 { token_url, client_id, client_secret, client_auth, scope, params, .. } = &self.config;
        let target = Target { method: Method::POST, url: parse_url("http.auth.oauth2.token_url", token_url)? };
        let mut request = self.client.post(target.url.clone()).header(ACCEPT, "application/json");
        let scope = scope.strings().join(" ");
        let mut form = match refresh_token {
            Some(token) => vec![("grant_type", "refresh_token"), ("refresh_token", token)],
            None => vec![("grant_type", "client_credentials")],
        };
        form.extend((!scope.is_empty()).then_some(("scope", scope.as_str())).into_iter().chain(params.flat()));
        match client_secret {
            Some(secret) if *client_auth != Some(ClientAuth::Body) => {
                let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encoded(client_id), Some(encoded(secret)));
            }
            Some(secret) => form.extend([("client_id", &**client_id), ("client_secret", &**secret)]),
            None => form.push(("client_id", client_id)),
        }
        let request = request.form(&form).build().map_err(|problem| Failure::expression(describe_cause(&problem)))?;
        let deadline = Some(Instant::now() + REFRESH_TIMEOUT);
        let response = exchange(&self.client, request, &target, deadline).await?;
        let mut reply = Reply { response, target: &target, deadline };
        if !reply.response.status().is_success() {
            return Err(reply.refusal(None, &[], false).await);
        }
        // A reply that cannot be read may still hold tokens.
        reply.body(Some(Parse::Json), &[]).await.map_err(|failure| Failure { body: Value::Null, ..failure })
    }
}

fn get_field(answer: &Value, name: &str) -> Option<String> {
    text_of(&answer[name]).filter(|text| !text.is_empty()).map(String::from)
}

fn create_token(answer: &Value) -> Result<Token, Failure> {
    let value = get_field(answer, "access_token").ok_or_else(|| {
        let why = get_field(answer, "error").map(|error| format!(" ({error})")).unwrap_or_default();
        Failure::new(ErrorKind::Http, format!("the reply has no `access_token`{why}")).permanent()
    })?;
    let life = get_field(answer, "expires_in")
        .and_then(|seconds| SignedDuration::try_from_secs_f64(seconds.parse().ok()?).ok());
    let renew_at =
        life.and_then(|life| Timestamp::now().checked_add(life - (life / 10).min(SignedDuration::from_mins(1))).ok());
    Ok(Token { value, renew_at: renew_at.map(Timestamp::as_millisecond), refused: false.into(), on_trial: true.into() })
}

fn vault_failure(problem: String) -> Failure {
    Failure::new(ErrorKind::File, format!("the store of refresh tokens failed: {problem}"))
}
