//! Goes to pages, and waits for them to load.

use crate::connection::Channel;
use crate::loads::Load;
use crate::step::Step;
use crate::tab::{Frame, Tab};
use crate::text;
use retoma_model::{ErrorKind, Failure, Rejection};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, timeout};
use url::Url;

const BLANK: &str = "about:blank";
/// How long images, frames and late scripts may hold up a page whose document is complete.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
/// A page that answers nothing for this long is taken to be caught in a script.
const HUNG_AFTER: Duration = Duration::from_secs(1);

pub enum Direction {
    Back,
    Forward,
}

pub struct Departure {
    pub channel: Channel,
    arrivals: u64,
    write_count: u64,
    time: Instant,
}

impl Departure {
    fn is_in(&self, tab: &Tab) -> bool {
        tab.channel.session == self.channel.session
    }

    fn get_write_count(&self, tab: &Tab) -> u64 {
        if self.is_in(tab) { self.write_count } else { 0 }
    }

    /// The latest form sent since. One that goes to another host from another frame is a tracker's, and is left out.
    fn find_form<'a>(&self, tab: &'a Tab, frame: &str) -> Option<&'a Load> {
        let is_own =
            |load: &Load| load.frame == tab.id || tab.is_within(frame, &load.frame) || load.has_host_of(&tab.url);
        tab.loads.find_form(self.get_write_count(tab), is_own)
    }
}

/// A reload would send a form again, so what did not come by GET is asked for by its address.
pub fn reload_command(tab: &Tab) -> (&'static str, Value) {
    if tab.load().is_get() {
        return ("Page.reload", json!({}));
    }
    let url = tab.unreachable.as_ref().unwrap_or(&tab.url);
    ("Page.navigate", json!({"url": url.split('#').next()}))
}

impl Step<'_> {
    /// Gives the address where the page ended up.
    pub async fn open(&mut self, url: &str) -> Result<Value, Failure> {
        let shown = remove_credentials(url);
        let scheme = url.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("http" | "https" | "file" | "data")) {
            let why = format!("cannot open `{shown}`: the address must start with http://, https:// or file://");
            return Err(Failure::new(ErrorKind::Browser, why).permanent());
        }
        if let Err(cause) = Url::parse(url) {
            // A password that breaks the URL cannot be told from the rest of it.
            let text = match url.contains('@') {
                true => {
                    format!("cannot open the URL: {cause}; in a password, write `#`, `/` and `?` as %23, %2F and %3F")
                }
                false => format!("cannot open `{url}`: {cause}"),
            };
            return Err(Failure::new(ErrorKind::Browser, text).permanent());
        }
        self.window.relay.add_opened_url(url);
        self.window.tabs.send_modify(|tabs| tabs.close_from(1));
        self.waiting_for(&format!("{shown} to load"));
        // Chromium would only scroll a document that has this URL, and keep what was typed into it.
        if url.contains('#') && self.window.front(|tab| tab.url != BLANK)? {
            self.go("Page.navigate", json!({"url": BLANK})).await?;
        }
        self.go("Page.navigate", json!({"url": url})).await?;
        self.require_reached()?;
        self.window
            .front(|tab| tab.load().classify_status().map_or_else(|| Ok(remove_credentials(&tab.url).into()), Err))?
    }

    pub async fn reload(&mut self) -> Result<(), Failure> {
        self.waiting_for("the page to reload");
        let (method, params) = self.window.front(reload_command)?;
        self.go(method, params).await?;
        self.require_reached()
    }

    /// Chromium takes the answer to a form from its cache or not at all, so this never submits one again.
    pub async fn traverse(&mut self, direction: Direction) -> Result<(), Failure> {
        let word = match direction {
            Direction::Back => "back",
            Direction::Forward => "forward",
        };
        self.waiting_for(&format!("the page to go {word}"));
        let history = self.window.channel()?.send("Page.getNavigationHistory", json!({})).await?;
        let entries = history["entries"].as_array().map_or(&[][..], Vec::as_slice);
        let index = history["currentIndex"].as_u64().unwrap_or_default() as usize;
        let is_page = |entry: &&Value| entry["url"] != BLANK;
        let entry = match direction {
            Direction::Back => entries.iter().take(index).rfind(is_page),
            Direction::Forward => entries.iter().skip(index + 1).find(is_page),
        };
        let entry =
            entry.ok_or_else(|| Failure::new(ErrorKind::Browser, format!("there is no page to go {word} to")))?;
        self.go("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await?;
        self.require_reached()
    }

    async fn go(&mut self, method: &str, params: Value) -> Result<(), Failure> {
        self.interrupt().await?;
        self.may_navigate = true;
        let (channel, arrivals) = self.window.front(|tab| (tab.channel.clone(), tab.arrivals))?;
        let url = remove_credentials(text(&params["url"]));
        self.window.relay.clear_causes();
        let reply = channel.send(method, params).await.map_err(|fault| match &*url {
            "" => Failure::from(fault),
            _ => Failure::new(ErrorKind::Browser, format!("cannot open `{url}`: {}", fault.0)),
        })?;
        if reply["errorText"] == "net::ERR_ABORTED" {
            let why = format!("{url} gave no page; if it is a file, use a `download` or an `http` step");
            return Err(Failure::new(ErrorKind::Browser, why));
        }
        self.window.until_front(|tab| tab.arrivals != arrivals).await?;
        self.settle().await
    }

    /// Frees the tab of a pending navigation or an endless script, either of which would keep it from leaving.
    async fn interrupt(&self) -> Result<(), Failure> {
        let (channel, is_leaving) = self.window.front(|tab| (tab.channel.clone(), tab.main().is_leaving()))?;
        if is_leaving {
            let _ = channel.send("Page.stopLoading", json!({})).await;
        }
        let remaining = HUNG_AFTER.saturating_sub(channel.silence());
        if timeout(remaining, channel.send("Runtime.evaluate", json!({"expression": "0"}))).await.is_err() {
            let _ = channel.send("Runtime.terminateExecution", json!({})).await;
        }
        Ok(())
    }

    /// Waits until the front tab has its document, through any redirects by script, and for the rest if it comes soon.
    pub async fn settle(&self) -> Result<(), Failure> {
        loop {
            self.window.until_front(has_document).await?;
            let loaded = self.window.until_front(|tab| !tab.is_loading || !has_document(tab));
            if timeout(self.limit_wait(LOAD_TIMEOUT), loaded).await.is_err() {
                // Later steps should not wait for the same straggler again.
                self.window.tabs.send_modify(|tabs| tabs.open.iter_mut().for_each(|tab| tab.is_loading = false));
            }
            if self.window.front(has_document)? {
                return Ok(());
            }
        }
    }

    /// Notes where the page stands, before input or a script that may take it elsewhere.
    pub fn depart(&mut self) -> Result<Departure, Failure> {
        (self.has_acted, self.may_navigate) = (true, true);
        self.window.relay.clear_causes();
        self.window.front(|tab| Departure {
            channel: tab.channel.clone(),
            arrivals: tab.arrivals,
            write_count: tab.loads.write_count,
            time: Instant::now(),
        })
    }

    /// Waits for any pop-up, or navigation of this frame or one around it, that has begun since the departure.
    pub async fn follow(&mut self, frame: &str, from: &Departure) -> Result<(), Failure> {
        let arrival = async {
            let is_form_pending = |tab: &Tab| from.find_form(tab, frame).is_some_and(Load::is_pending);
            let is_waiting = |tab: &Tab| {
                tab.lineage(frame).any(Frame::is_leaving)
                    || tab.frames.values().any(Frame::is_requested)
                    || is_form_pending(tab)
            };
            self.window.until_front(|tab| !is_waiting(tab)).await?;
            let has_arrived = self.window.front(|tab| !from.is_in(tab) || tab.arrivals != from.arrivals)?;
            if has_arrived {
                self.settle().await?;
            }
            self.require_form_served(frame, from)?;
            if has_arrived { self.require_reached() } else { Ok(()) }
        };
        // Closing the last page is a fair thing for a click to do.
        arrival.await.or_else(|failure| if failure.kind == ErrorKind::NoPage { Ok(()) } else { Err(failure) })
    }

    /// Fails if a form sent since the departure got a 5xx or no answer. Any other page is for later steps to judge.
    fn require_form_served(&mut self, frame: &str, from: &Departure) -> Result<(), Failure> {
        let form = self.window.front(|tab| {
            let load = from.find_form(tab, frame)?;
            Some((load.clone(), load.is_write && tab.loads.write_count == from.get_write_count(tab) + 1))
        })?;
        let is_failed = |load: &Load| load.status >= 500 || load.status == 0 && load.has_failed();
        let Some((load, is_only_write)) = form.filter(|(load, _)| is_failed(load)) else { return Ok(()) };
        let failure = self.classify_load(&load);
        let is_unserved = is_only_write && failure.rejection == Rejection::Presumed;
        self.has_acted = !is_unserved && self.window.relay.has_sent_since(from.time);
        Err(Failure { rejection: if is_unserved { failure.rejection } else { Rejection::None }, ..failure })
    }

    /// Fails if Chromium shows an error page of its own.
    fn require_reached(&self) -> Result<(), Failure> {
        let load = self.window.front(|tab| tab.unreachable.as_ref().map(|url| tab.load().with_url(url)))?;
        load.map_or(Ok(()), |load| Err(Failure { rejection: Rejection::None, ..self.classify_load(&load) }))
    }

    fn classify_load(&self, load: &Load) -> Failure {
        load.classify_status().unwrap_or_else(|| {
            let (url, fallback) = (load.get_url(), load.error.as_deref().unwrap_or("no answer"));
            let cause = self.window.relay.get_cause(&url).unwrap_or_else(|| fallback.into());
            Failure::new(ErrorKind::Network, format!("could not load {url}: {cause}"))
        })
    }

    /// The line to the front tab, once that is not between documents.
    pub async fn steady_page(&self) -> Result<Channel, Failure> {
        self.window.until_front(has_document).await?;
        self.window.channel()
    }

    /// Time for a wait that may be given up: at most half of what the step has left.
    pub fn limit_wait(&self, most: Duration) -> Duration {
        self.context.deadline.map_or(most, |deadline| most.min(deadline.saturating_duration_since(Instant::now()) / 2))
    }
}

fn has_document(tab: &Tab) -> bool {
    !tab.main().is_leaving() && !tab.is_parsing
}

pub fn remove_credentials(text: &str) -> String {
    let Some(mut url) = Url::parse(text).ok().filter(|url| url.password().is_some()) else { return text.into() };
    let _ = (url.set_password(None), url.set_username(""));
    url.into()
}

/// A URL for the history. A query may hold what was typed into a form, and a fragment or a `;` a token.
pub fn redact_url(text: &str) -> String {
    let Ok(url) = Url::parse(text) else { return "(an invalid URL)".into() };
    if url.cannot_be_a_base() && text != BLANK {
        return format!("{}:…", url.scheme());
    }
    let names: Vec<_> = url
        .query_pairs()
        .map(|(name, value)| if value.is_empty() { "…".into() } else { format!("{name}=…") })
        .collect();
    let address = remove_credentials(&url[..url::Position::AfterPath]);
    let query = if names.is_empty() { String::new() } else { format!("?{}", names.join("&")) };
    let fragment = url.fragment().filter(|fragment| !fragment.contains('=')).map(|fragment| format!("#{fragment}"));
    format!("{}{query}{}", address.split(';').next().unwrap_or_default(), fragment.unwrap_or_default())
}
