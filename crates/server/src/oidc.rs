//! Single sign-on by OpenID Connect: the authorization code flow, with PKCE.

use crate::auth::{find_cookie, format_cookie};
use crate::{Problem, get_setting};
use aws_lc_rs::digest::{SHA256, digest};
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::*;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use retoma_model::{Millis, Role};
use retoma_net::{TlsFiles, Trust};
use retoma_runtime::{Grant, People};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use url::Url;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const METADATA_LIFETIME: Duration = Duration::from_secs(600);
/// It ties the provider's answer to the browser that asked, and says where to go afterwards.
const COOKIE_NAME: &str = "retoma_sign_in";
const COOKIE_LIFETIME: Millis = 600_000;

pub struct Provider {
    issuer: String,
    client_id: String,
    client_secret: String,
    redirect_uri: String,
    groups_claim: String,
    /// By group.
    grants: BTreeMap<String, Grant>,
    client: reqwest::Client,
    metadata: tokio::sync::Mutex<Option<(Instant, Arc<Metadata>)>>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    userinfo_endpoint: Option<String>,
    jwks_uri: String,
    #[serde(default)]
    scopes_supported: Vec<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum GrantSetting {
    Role(Role),
    Grant(Grant),
}

fn create_failure(cause: impl std::fmt::Display) -> Problem {
    tracing::error!(problem = %cause, "single sign-on has failed");
    Problem::new(StatusCode::BAD_GATEWAY, "single sign-on has failed; the server's log says why")
}

/// The `state`, the `nonce` or the PKCE verifier of one sign-in, so that any node can finish it.
fn derive_value(secret: &str, purpose: &str) -> String {
    blake3::hash(format!("{purpose} {secret}").as_bytes()).to_string()
}

impl Provider {
    /// `None` unless `RETOMA_OIDC_ISSUER` is set.
    pub fn from_environment(server_url: Option<&str>) -> Result<Option<Self>, String> {
        let Some(issuer) = get_setting("RETOMA_OIDC_ISSUER") else { return Ok(None) };
        let require = |name: &str| get_setting(name).ok_or_else(|| format!("single sign-on needs {name}"));
        let is_safe =
            |url: Url| url.scheme() == "https" || matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if !Url::parse(&issuer).is_ok_and(is_safe) {
            return Err("RETOMA_OIDC_ISSUER must be an https:// URL".into());
        }
        let grants: BTreeMap<String, GrantSetting> = serde_json::from_str(&require("RETOMA_OIDC_ROLES")?)
            .map_err(|_| r#"RETOMA_OIDC_ROLES must be like {"it": "admin", "finance": {"role": "operator", "flows": ["invoices"]}}"#)?;
        let to_grant = |setting| match setting {
            GrantSetting::Role(role) => Grant { role, flows: Vec::new() },
            GrantSetting::Grant(grant) => grant,
        };
        let tls = TlsFiles { ca: get_setting("RETOMA_OIDC_CA").map(Into::into), ..TlsFiles::default() };
        let client = retoma_net::http::create_client_builder(tls.create_client_config(Trust::Verified)?);
        Ok(Some(Self {
            client_id: require("RETOMA_OIDC_CLIENT_ID")?,
            client_secret: require("RETOMA_OIDC_CLIENT_SECRET")?,
            redirect_uri: format!("{}/sign-in/callback", server_url.ok_or("single sign-on needs RETOMA_URL")?),
            groups_claim: get_setting("RETOMA_OIDC_GROUPS_CLAIM").unwrap_or("groups".into()),
            grants: grants.into_iter().map(|(group, setting)| (group, to_grant(setting))).collect(),
            client: client.timeout(REQUEST_TIMEOUT).build().map_err(|cause| cause.to_string())?,
            metadata: None.into(),
            issuer,
        }))
    }

    async fn fetch<T: DeserializeOwned>(what: &str, request: reqwest::RequestBuilder) -> Result<T, Problem> {
        let describe = |error| create_failure(format!("{what}: {}", retoma_net::http::describe_cause(&error)));
        let reply = request.send().await.map_err(describe)?;
        let (status, body) = (reply.status(), reply.bytes().await.map_err(describe)?);
        if !status.is_success() {
            let error = serde_json::from_slice::<Value>(&body).unwrap_or_default();
            return Err(create_failure(format!(
                "{what} answered {status} {}",
                error["error"].as_str().unwrap_or_default()
            )));
        }
        serde_json::from_slice(&body).map_err(|cause| create_failure(format!("{what} gave a bad reply: {cause}")))
    }

    async fn get_metadata(&self) -> Result<Arc<Metadata>, Problem> {
        let mut cached = self.metadata.lock().await;
        if let Some((_, metadata)) = cached.as_ref().filter(|(read_at, _)| read_at.elapsed() < METADATA_LIFETIME) {
            return Ok(metadata.clone());
        }
        let issuer = self.issuer.trim_end_matches('/');
        let metadata: Metadata =
            Self::fetch("discovery", self.client.get(format!("{issuer}/.well-known/openid-configuration"))).await?;
        if metadata.issuer.trim_end_matches('/') != issuer {
            return Err(create_failure(format!(
                "the provider calls itself {}, which is not RETOMA_OIDC_ISSUER",
                metadata.issuer
            )));
        }
        Ok(cached.insert((Instant::now(), Arc::new(metadata))).1.clone())
    }

    /// Returns where to send the browser, and the `Set-Cookie` value that goes with that.
    pub async fn start_sign_in(&self, destination: &str, headers: &HeaderMap) -> Result<(String, String), Problem> {
        let (metadata, secret) = (self.get_metadata().await?, retoma_mask::random_text::<40>());
        let has_groups_scope = metadata.scopes_supported.iter().any(|scope| scope == "groups");
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, derive_value(&secret, "verifier").as_bytes()));
        let mut url = Url::parse(&metadata.authorization_endpoint).map_err(create_failure)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", &self.redirect_uri),
            ("scope", if has_groups_scope { "openid email profile groups" } else { "openid email profile" }),
            ("state", &derive_value(&secret, "state")),
            ("nonce", &derive_value(&secret, "nonce")),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ]);
        let value = format!("{secret}.{}", BASE64_URL_SAFE_NO_PAD.encode(destination));
        Ok((url.into(), format_cookie(COOKIE_NAME, &value, COOKIE_LIFETIME, "Lax", headers)))
    }

    /// Returns the secret of the new session, and where its browser was going.
    pub async fn finish_sign_in(
        &self,
        people: People<'_>,
        code: &str,
        state: &str,
        headers: &HeaderMap,
    ) -> Result<(String, String), Problem> {
        let cookie = find_cookie(headers, COOKIE_NAME).and_then(|cookie| cookie.split_once('.'));
        let stale =
            || Problem::bad_request("this sign-in was not started in this browser, or has expired; start again");
        let (secret, destination) =
            cookie.filter(|(secret, _)| derive_value(secret, "state") == state).ok_or_else(stale)?;
        let metadata = self.get_metadata().await?;
        let claims = self.fetch_claims(&metadata, code, secret).await?;
        let get_text = |claim: &str| claims[claim].as_str().filter(|text| !text.is_empty());
        let subject = format!(
            "{} {}",
            metadata.issuer,
            get_text("sub").ok_or_else(|| create_failure("the ID token has no `sub`"))?
        );
        let Some(grant) = self.find_grant(&claims) else {
            people.remove_subject(&subject).await?;
            return Err(Problem::new(StatusCode::FORBIDDEN, "none of your groups has a role in RETOMA_OIDC_ROLES"));
        };
        let email = get_text("email").filter(|_| claims["email_verified"] != false);
        let name = email.or(get_text("preferred_username")).or(get_text("sub")).unwrap_or_default();
        let session = people
            .sign_in_by_provider(
                &subject,
                &name.replace(|c: char| !c.is_alphanumeric() && !".@+'_".contains(c), "-"),
                &grant,
            )
            .await?;
        let destination =
            BASE64_URL_SAFE_NO_PAD.decode(destination).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        Ok((session.ok_or_else(stale)?, destination.unwrap_or_default()))
    }

    async fn fetch_claims(&self, metadata: &Metadata, code: &str, secret: &str) -> Result<Value, Problem> {
        let (verifier, request) = (derive_value(secret, "verifier"), self.client.post(&metadata.token_endpoint));
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", &verifier),
        ];
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        let request = if methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic")) {
            let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request.basic_auth(encode(&self.client_id), Some(encode(&self.client_secret)))
        } else {
            form.extend([("client_id", &*self.client_id), ("client_secret", &self.client_secret)]);
            request
        };
        let tokens: Tokens = Self::fetch("the token endpoint", request.form(&form)).await?;
        let keys: Value = Self::fetch("the key set", self.client.get(&metadata.jwks_uri)).await?;
        let mut claims = self.verify_id_token(&tokens.id_token, &keys, &metadata.issuer).map_err(create_failure)?;
        if claims["nonce"] != derive_value(secret, "nonce") {
            return Err(create_failure("the ID token is for another sign-in"));
        }
        // Some providers leave all but the subject to this endpoint.
        if let Some((url, token)) = metadata.userinfo_endpoint.as_ref().zip(tokens.access_token)
            && self.find_groups(&claims).is_none()
        {
            let more: Value = Self::fetch("the userinfo endpoint", self.client.get(url).bearer_auth(token)).await?;
            let fields = more.as_object().filter(|_| more["sub"] == claims["sub"]).into_iter().flatten();
            fields.for_each(|(name, value)| claims[name] = value.clone());
        }
        Ok(claims)
    }

    fn verify_id_token(&self, token: &str, keys: &Value, issuer: &str) -> Result<Value, String> {
        let describe = |cause: jsonwebtoken::errors::Error| format!("the ID token is not valid: {cause}");
        let header = jsonwebtoken::decode_header(token).map_err(describe)?;
        let mut candidates = keys["keys"].as_array().into_iter().flatten().filter(|key| key["use"] != "enc");
        let key = candidates.find(|key| header.kid.as_ref().is_none_or(|id| key["kid"] == *id));
        let key = key.and_then(|key| DecodingKey::from_jwk(&Jwk::deserialize(key).ok()?).ok());
        let key = key
            .filter(|key| key.family() != AlgorithmFamily::Hmac)
            .ok_or("no public key of the provider has signed the ID token")?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[&self.client_id]);
        let claims = jsonwebtoken::decode::<Value>(token, &key, &validation).map_err(describe)?.claims;
        let is_ours = claims["azp"].as_str().is_none_or(|party| party == self.client_id);
        is_ours.then_some(claims).ok_or_else(|| "the ID token was issued to another client".into())
    }

    /// The claim's name may be a path with dots, as Keycloak's `realm_access.roles` is.
    fn find_groups<'a>(&self, claims: &'a Value) -> Option<&'a [Value]> {
        let claim =
            claims.get(&self.groups_claim).or(claims.pointer(&format!("/{}", self.groups_claim.replace('.', "/"))))?;
        Some(claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice))
    }

    /// The highest role among the groups, for all the flows that the groups with that role have.
    fn find_grant(&self, claims: &Value) -> Option<Grant> {
        let grants = self.find_groups(claims)?.iter().filter_map(|group| self.grants.get(group.as_str()?));
        let role = grants.clone().map(|grant| grant.role).max()?;
        let lists = grants.filter(|grant| grant.role == role).map(|grant| &grant.flows);
        let is_limited = lists.clone().all(|flows| !flows.is_empty());
        let flows: std::collections::BTreeSet<_> = lists.filter(|_| is_limited).flatten().cloned().collect();
        Some(Grant { role, flows: flows.into_iter().collect() })
    }
}
