//! One run's use of the browser.

use crate::config::ElementState;
use crate::evidence::{IsSensitive, report_page, take_covered_picture};
use crate::find::{Purpose, Search, steady_frames};
use crate::navigate::Direction;
use crate::problems::push_line;
use crate::step::{Step, supervised, within};
use crate::suggestions::{add_candidates, list_candidates};
use crate::tabs::DialogAnswer;
use crate::window::Window;
use crate::{Browser, Candidate, Config, Dialog, Options, PageReport, Recording, SiteData, capture};
use futures_util::stream::{FuturesUnordered, StreamExt};
use retoma_model::{ErrorKind, Failure, PageAction, lock};
use serde_json::Value;
use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::{Instant, timeout};

const PICTURE_TIME: Duration = Duration::from_secs(2);
const SITE_DATA_TIMEOUT: Duration = Duration::from_millis(500);

/// What a step needs from its run.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub options: &'a Options,
    pub deadline: Option<Instant>,
    /// What relative paths start from.
    pub directory: &'a Path,
    /// Where downloads go by default. It need not exist yet.
    pub run_dir: &'a Path,
    pub log: &'a (dyn Fn(String) + Sync),
    /// Told of a value before it is typed into a password field, or handed back from one.
    pub mark: &'a (dyn Fn(String) + Sync),
}

/// The cookies and pages of one run. It costs nothing until the first `open`, and dropping it releases them.
pub struct Session {
    browser: Browser,
    window: Mutex<Option<Arc<Window>>>,
    /// What the next window starts with.
    initial_data: Mutex<Option<SiteData>>,
    last_actions: Mutex<VecDeque<String>>,
}

impl Session {
    pub(crate) fn new(browser: Browser) -> Self {
        Self { browser, window: Mutex::default(), initial_data: Mutex::default(), last_actions: Mutex::default() }
    }

    /// Gives the step's `value`. The action has stopped by the deadline, and stops if the future is dropped.
    pub async fn perform(&self, config: Config, context: &Context<'_>) -> Result<Value, Failure> {
        let window = if config.open.is_some() { self.window_to_open(context).await? } else { self.window()? };
        let text = config.answer.clone().map(|answer| answer.0);
        let answer = DialogAnswer { accepts: text.is_some() || config.dialog == Some(Dialog::Accept), text };
        let mut step = Step::new(&window, context, answer);
        let outcome = supervised(context.deadline, &window, act(&mut step, config)).await;
        match (step.missed.take(), self.conclude(step, outcome)) {
            (Some(missed), Err(failure)) => Err(add_candidates(&window, missed, context.options, failure).await),
            (_, result) => result,
        }
    }

    /// Adds to the last actions of [`report_page`](Self::report_page).
    pub fn add_action(&self, description: String) {
        push_line(&mut lock(&self.last_actions), description);
    }

    pub async fn report_page(&self) -> Option<PageReport> {
        let actions = lock(&self.last_actions).clone().into();
        report_page(&*self.window().ok()?, actions).await
    }

    /// An open page gets only the cookies.
    pub async fn restore_site_data(&self, data: SiteData) -> Result<(), Failure> {
        match self.window().ok().filter(|window| window.has_page()) {
            Some(window) => window.replace_cookies(&data.cookies).await?,
            None => *lock(&self.initial_data) = Some(data),
        }
        Ok(())
    }

    /// `None` without a page that answers soon enough.
    pub async fn read_site_data(&self) -> Option<SiteData> {
        timeout(SITE_DATA_TIMEOUT, self.window().ok()?.read_site_data()).await.ok()?.ok()
    }

    /// Opens a new window, and notes what a person does in it.
    pub async fn record(&self, url: &str, context: &Context<'_>) -> Result<Recording, Failure> {
        self.close();
        let options = Options { is_recording: true, ..context.options.clone() };
        self.perform(
            Config { open: Some(url.into()), ..Config::default() },
            &Context { options: &options, ..*context },
        )
        .await?;
        self.window().map(Recording)
    }

    /// The first visible matches of a selector, or if it has none, the nearest elements.
    pub async fn list_candidates(&self, selector: &str) -> Result<(Vec<Candidate>, Vec<Candidate>), Failure> {
        let request = Search::new(selector, Purpose::See).create_request(Value::Null)?;
        let candidates = list_candidates(&*self.window()?, &request).await;
        Ok((candidates.matches, candidates.nearest))
    }

    /// Waits for a person to click an element, in any frame. The page does not get the click.
    pub async fn pick_element(&self) -> Result<Candidate, Failure> {
        let frames = self.window()?.front(steady_frames)?;
        let picks: FuturesUnordered<_> = frames.iter().map(|lineage| lineage[0].ask("pickElement", [])).collect();
        let picked = picks.filter_map(|pick| std::future::ready(pick.ok())).next().await;
        frames.iter().for_each(|lineage| drop(lineage[0].ask::<(), 0>("stopPicking", [])));
        picked.ok_or_else(|| Failure::new(ErrorKind::Browser, "the page went away before a click"))
    }

    pub async fn recover(&self, action: &PageAction, context: &Context<'_>) -> Result<(), Failure> {
        let window = self.window().ok().filter(|window| window.has_page()).ok_or_else(Failure::no_page)?;
        let mut step = Step::new(&window, context, DialogAnswer::default());
        let work = async {
            match action {
                PageAction::Reload => step.reload().await,
                PageAction::Back => step.traverse(Direction::Back).await,
                PageAction::Forward => step.traverse(Direction::Forward).await,
                PageAction::Hover(selector) => step.hover(selector).await,
                PageAction::Focus(selector) => step.focus(selector).await,
                PageAction::Press(key) => step.press(key).await,
            }
        };
        let outcome = supervised(context.deadline, &window, work).await;
        self.conclude(step, outcome)
    }

    /// A PNG of one element.
    pub async fn capture_element(&self, selector: &str, context: &Context<'_>) -> Result<Vec<u8>, Failure> {
        let window = self.window()?;
        let mut step = Step::new(&window, context, DialogAnswer::default());
        let outcome = supervised(context.deadline, &window, step.capture_element(selector)).await;
        self.conclude(step, outcome)
    }

    /// A JPEG of the viewport, if the page yields one soon enough.
    pub async fn picture(&self) -> Option<Vec<u8>> {
        let window = self.window().ok().filter(|window| window.has_page())?;
        timeout(PICTURE_TIME, capture::viewport(&window.channel().ok()?)).await.ok()?.ok()
    }

    /// The same, with passwords, sensitive texts and the matches of `selectors` covered.
    pub async fn take_covered_picture(&self, selectors: &[String], is_sensitive: IsSensitive<'_>) -> Option<Vec<u8>> {
        let window = self.window().ok().filter(|window| window.has_page())?;
        timeout(2 * PICTURE_TIME, take_covered_picture(&window, selectors, is_sensitive)).await.ok()?
    }

    /// Closes every page, and forgets the cookies.
    pub fn close(&self) {
        lock(&self.window).take();
    }

    pub fn has_page(&self) -> bool {
        self.window().is_ok_and(|window| window.has_page())
    }

    fn window(&self) -> Result<Arc<Window>, Failure> {
        lock(&self.window).clone().ok_or_else(Failure::no_page)
    }

    async fn window_to_open(&self, context: &Context<'_>) -> Result<Arc<Window>, Failure> {
        lock(&self.window).take_if(|window| !window.has_page());
        if let Ok(window) = self.window() {
            return Ok(window);
        }
        let late = |why| Failure::new(ErrorKind::Timeout, format!("ran out of time waiting for {why}"));
        let slot = within(context.deadline, self.browser.slot()).await;
        let slot = slot.ok_or_else(|| late("a free page: other runs have all that are allowed"))?;
        // A task of its own, so that a context is still disposed of if this step gives up on it half made.
        let creation = tokio::spawn(Window::create(self.browser.chromium()?, slot, context.options.clone()));
        let created = within(context.deadline, creation).await.ok_or_else(|| late("the browser to start"))?;
        let window = created.map_err(|error| Failure::new(ErrorKind::Browser, error.to_string()))??;
        let initial_data = lock(&self.initial_data).take();
        if let Some(SiteData { cookies, storage }) = initial_data {
            window.replace_cookies(&cookies).await?;
            window.restore_storage(storage).await?;
        }
        Ok(lock(&self.window).insert(window).clone())
    }

    fn conclude<T>(&self, step: Step, outcome: Option<Result<T, Failure>>) -> Result<T, Failure> {
        let outcome = step.conclude(outcome);
        lock(&self.window).take_if(|window| !window.has_page());
        outcome
    }
}

async fn act(step: &mut Step<'_>, config: Config) -> Result<Value, Failure> {
    let nothing = |()| Value::Null;
    match config {
        Config { open: Some(url), .. } => step.open(&url).await,
        Config { click: Some(selector), .. } => step.click(&selector).await.map(nothing),
        Config { double_click: Some(selector), .. } => {
            step.click_match(Search::new(&selector, Purpose::Click), 2).await.map(nothing)
        }
        Config { hover: Some(selector), .. } => step.hover(&selector).await.map(nothing),
        Config { focus: Some(selector), .. } => step.focus(&selector).await.map(nothing),
        Config { check: Some(selector), .. } => step.tick(&selector, true).await.map(nothing),
        Config { uncheck: Some(selector), .. } => step.tick(&selector, false).await.map(nothing),
        Config { wait_for: Some(selector), state: Some(ElementState::Hidden), .. } => {
            step.wait_until_hidden(&selector).await.map(nothing)
        }
        Config { wait_for: Some(selector), .. } => step.wait_for(&selector).await.map(nothing),
        Config { exists: Some(selector), .. } => step.exists(&selector).await.map(Value::Bool),
        Config { read: Some(selector), .. } => step.read(&selector).await,
        Config { table: Some(selector), .. } => step.table(&selector).await,
        Config { extract: Some(selector), fields: Some(fields), .. } => step.extract(&selector, &fields).await,
        Config { fill: Some(fields), .. } => step.fill(&fields, false).await.map(nothing),
        Config { typed: Some(fields), .. } => step.fill(&fields, true).await.map(nothing),
        Config { select: Some(fields), .. } => step.select(&fields).await.map(nothing),
        Config { upload: Some(fields), .. } => step.upload(&fields).await.map(nothing),
        Config { press: Some(key), .. } => step.press(&key.0).await.map(nothing),
        Config { download: Some(selector), to, .. } => step.download(&selector, to.as_deref()).await,
        Config { screenshot: Some(path), .. } => step.screenshot(&path).await,
        Config { pdf: Some(path), .. } => step.pdf(&path).await,
        Config { eval: Some(source), args, .. } => step.evaluate(&source, args.unwrap_or_default()).await,
        Config { reload: Some(true), .. } => step.reload().await.map(nothing),
        Config { close: Some(true), .. } => step.close().map(nothing),
        _ => Err(Failure::expression("this browser step has no action: its value is null or false")),
    }
}
