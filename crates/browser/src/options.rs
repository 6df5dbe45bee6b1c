//! A flow's top-level `browser` section.

use crate::config::{Text, check_selector, create_schema};
use retoma_model::{Millis, WorkKind, duration};
use retoma_net::{Proxy, TlsFiles};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_SESSION_LIFETIME: Millis = 12 * 3_600_000;

/// Browser settings for the flow's pages. Placeholders here must be plain paths.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Banners and modals to dismiss whenever they block an action.
    pub handlers: Option<Vec<Handler>>,
    /// The locale of pages, such as `pt-BR`. It also sets `Accept-Language`.
    pub locale: Option<String>,
    /// The time zone of pages, such as `America/Sao_Paulo`.
    pub time_zone: Option<String>,
    /// The size of the viewport, in CSS pixels.
    pub viewport: Option<Viewport>,
    /// Overrides the browser's `User-Agent` header.
    pub user_agent: Option<String>,
    /// The proxy, as an `http://` or `socks5://` URL. Overrides the proxy environment variables.
    #[schemars(extend("format" = "url"))]
    pub proxy: Option<String>,
    /// The credentials for HTTP authentication.
    pub auth: Option<Login>,
    /// A client certificate (mutual TLS), or a private certificate authority to trust.
    pub tls: Option<Tls>,
    /// The hosts that `auth` and `tls` apply to, such as `*.gov.br`. Default: the hosts that `open` steps name.
    pub hosts: Option<Vec<String>>,
    /// The session that keeps cookies and storage between runs: a name, or `{name, expires}`.
    pub session: Option<NamedSession>,
    /// Allows screenshots in the evidence of a flow with sensitive data. Passwords and sensitive values are covered.
    pub pictures: Option<Pictures>,
    /// What the paths in `tls` start from.
    #[serde(skip)]
    pub directory: PathBuf,
    /// Bounds the wait for an element, within the step's deadline.
    #[serde(skip)]
    pub element_timeout: Option<Duration>,
    /// Applied to the text that errors and reports take from a page.
    #[serde(skip)]
    pub mask_page_text: Option<fn(&str) -> String>,
    #[serde(skip)]
    pub is_recording: bool,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    /// The selector of the element that blocks the page.
    #[schemars(extend("format" = "selector"))]
    pub when: String,
    /// The selector of the element to click to dismiss it.
    #[schemars(extend("format" = "selector"))]
    pub click: String,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Viewport {
    #[schemars(range(min = 100, max = 10_000))]
    pub width: u16,
    #[schemars(range(min = 100, max = 10_000))]
    pub height: u16,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub user: Text,
    pub password: Text,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The client certificate: a PEM file, or a `.pfx` or `.p12` file.
    #[schemars(extend("format" = "path"))]
    pub cert: Option<String>,
    /// The PEM private key, if it is not in `cert`.
    #[schemars(extend("format" = "path"))]
    pub key: Option<String>,
    /// The password of a `.pfx` or `.p12` file.
    pub password: Option<Text>,
    /// A PEM file of certificate authorities to trust in addition to the system's.
    #[schemars(extend("format" = "path"))]
    pub ca: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum NamedSession {
    Name(String),
    Expiring {
        /// The session's name. All flows that use this name and the same store share the session.
        name: String,
        /// How long after its last change the session expires. Default: 12h.
        #[schemars(extend("format" = "duration"))]
        expires: Option<String>,
    },
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pictures {
    /// The selectors of additional elements to cover.
    #[schemars(extend("format" = "selector"))]
    pub cover: Option<Vec<String>>,
}

impl NamedSession {
    pub fn get_name(&self) -> &str {
        let (Self::Name(name) | Self::Expiring { name, .. }) = self;
        name
    }

    pub fn get_lifetime(&self) -> Result<Millis, String> {
        let Self::Expiring { expires: Some(expires), .. } = self else { return Ok(DEFAULT_SESSION_LIFETIME) };
        duration::parse(expires)
    }
}

impl Options {
    pub fn mask_text(&self, text: &mut String) {
        self.mask_page_text.inspect(|mask| *text = mask(text));
    }

    pub(crate) fn get_tls_files(&self) -> Option<TlsFiles> {
        let tls = self.tls.as_ref()?;
        let [ca, cert, key] =
            [&tls.ca, &tls.cert, &tls.key].map(|path| path.as_ref().map(|path| self.directory.join(path)));
        Some(TlsFiles { ca, cert, key, password: tls.password.clone().map(|text| text.0).unwrap_or_default() })
    }

    /// The commands that set up each tab and each frame of another process.
    pub(crate) fn list_setup_commands(&self, own_user_agent: &str) -> Vec<(&'static str, Value)> {
        let mut commands = Vec::new();
        if self.user_agent.is_some() || self.locale.is_some() {
            let mut params = json!({"userAgent": self.user_agent.as_deref().unwrap_or(own_user_agent)});
            self.locale.iter().for_each(|locale| params["acceptLanguage"] = locale.as_str().into());
            commands.push(("Emulation.setUserAgentOverride", params));
        }
        commands.extend(self.locale.as_ref().map(|locale| ("Emulation.setLocaleOverride", json!({"locale": locale}))));
        commands
            .extend(self.time_zone.as_ref().map(|zone| ("Emulation.setTimezoneOverride", json!({"timezoneId": zone}))));
        commands.extend(self.viewport.map(|Viewport { width, height }| {
            let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
            ("Emulation.setDeviceMetricsOverride", metrics)
        }));
        commands.extend(self.is_recording.then(crate::recorder::create_binding_command));
        commands
    }
}

pub fn get_section() -> WorkKind {
    WorkKind { check, ..WorkKind::new("browser", create_schema::<Options>()) }
}

fn check(section: &Value) -> Result<(), String> {
    let list = |value| Value::as_array(value).into_iter().flatten();
    let of_handlers = list(&section["handlers"]).flat_map(|handler| [&handler["when"], &handler["click"]]);
    of_handlers.chain(list(&section["pictures"]["cover"])).filter_map(Value::as_str).try_for_each(check_selector)?;
    let get_literal = |key: &str| section[key].as_str().filter(|text| !text.contains('{'));
    if let Some(zone) = get_literal("time_zone").filter(|zone| jiff::tz::TimeZone::get(zone).is_err()) {
        return Err(format!("`{zone}` is not a time zone; write one such as America/Sao_Paulo"));
    }
    get_literal("proxy").map_or(Ok(()), |url| Proxy::parse(url).map(drop))
}
