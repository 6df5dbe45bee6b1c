//! Waits until a selector names exactly one element, in whichever frame, that is ready for what the step will do.

use crate::agent::{Obstacle, World};
use crate::selector::{Part, parse_selector};
use crate::step::Step;
use crate::tab::Tab;
use futures_util::future::join_all;
use retoma_model::{ErrorKind, Failure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Several matches may be one view fading into the next. If they last, the selector is at fault.
const AMBIGUITY_LASTS: Duration = Duration::from_secs(2);
/// A frame that is silent for this long is left out, so that a stuck advert does not hold up the page around it.
const FRAME_TIMEOUT: Duration = Duration::from_secs(2);

/// Matches the keys of `purposes` in `js/agent.js`.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    See,
    #[serde(rename = "see")]
    Vanish,
    Read,
    Table,
    Extract,
    Capture,
    Hover,
    Click,
    Tick,
    Focus,
    Press,
    Fill,
    Select,
    Upload,
}

/// One search, which may take many looks.
pub struct Search<'a> {
    /// What errors call the element.
    pub selector: &'a str,
    parts: Result<Vec<Part>, String>,
    purpose: Purpose,
    started_at: Instant,
    /// Where the agent holds the element, so that a step can come back to several.
    pub slot: usize,
    /// True if looking must leave the step's error as it is.
    pub is_quiet: bool,
    /// The result of a look that an earlier call has made.
    pub prefetched: Option<Found>,
    recenter: bool,
    pause: Duration,
    ambiguous_since: Option<Instant>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Field {
    Line,
    Password,
    Lines,
    Rich,
    Picker,
    /// A flatpickr.
    Calendar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ready {
    /// Where to point the mouse, in the tab's coordinates.
    pub point: Option<Point>,
    pub field: Option<Field>,
    pub value: Value,
    /// The element embeds another document, so the guard cannot see input arrive.
    pub opaque: bool,
}

#[derive(Clone, Copy, Deserialize)]
struct MatchCounts {
    total: usize,
    usable: usize,
    /// False when a text is only contained in the elements found.
    exact: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Finding {
    Ready(Ready),
    MatchCounts(MatchCounts),
}

pub struct Found {
    pub world: World,
    pub ready: Ready,
    /// What its frame was asked.
    pub request: Value,
    /// The agent's guard is watching for input, and must not be left to swallow any that comes later.
    pub is_guarded: bool,
}

impl Drop for Found {
    fn drop(&mut self) {
        if self.is_guarded {
            drop(self.world.ask::<Value, 0>("disarm", []));
        }
    }
}

pub enum Miss {
    Absent,
    /// Absent from the frames that answered.
    Unanswered,
    Hidden,
    Several(usize),
    Obstacle(Obstacle),
}

impl From<Obstacle> for Miss {
    fn from(obstacle: Obstacle) -> Self {
        Self::Obstacle(obstacle)
    }
}

impl Miss {
    pub fn seeing(what: &str) -> Self {
        Obstacle::NotYet(what.into()).into()
    }

    fn of(total: usize, usable: usize) -> Self {
        match (total, usable) {
            (0, _) => Self::Absent,
            (_, 0) => Self::Hidden,
            _ => Self::Several(usable),
        }
    }
}

impl<'a> Search<'a> {
    pub fn new(selector: &'a str, purpose: Purpose) -> Self {
        let parts = if purpose == Purpose::Press { Ok(Vec::new()) } else { parse_selector(selector) };
        let started_at = Instant::now();
        Self {
            selector,
            parts,
            purpose,
            started_at,
            slot: 0,
            is_quiet: false,
            prefetched: None,
            recenter: false,
            pause: Duration::ZERO,
            ambiguous_since: None,
        }
    }

    pub fn with_slot(self, slot: usize) -> Self {
        Self { slot, ..self }
    }

    /// Errors then name another selector, so that they do not quote a value.
    pub fn with_name(self, selector: &str) -> Search<'_> {
        let Self { parts, purpose, .. } = self;
        Search { parts, ..Search::new(selector, purpose) }
    }

    pub fn create_request(&self, until: Value) -> Result<Value, Failure> {
        let invalid = |cause| self.failure(&format!("that is not a valid selector: {cause}")).permanent();
        let parts = self.parts.as_ref().map_err(invalid)?;
        Ok(
            json!({"parts": parts, "purpose": self.purpose, "slot": self.slot, "recenter": self.recenter, "until": until}),
        )
    }

    pub fn failure(&self, why: &str) -> Failure {
        Failure::new(ErrorKind::Element, format!("cannot {}: {why}", self.goal()))
    }

    fn overdue(&self, seen: &str) -> Failure {
        Failure::new(ErrorKind::Element, format!("ran out of time waiting to {}: {seen}", self.goal()))
    }

    pub fn goal(&self) -> String {
        let verb = match self.purpose {
            Purpose::See => "see",
            Purpose::Vanish => "see the end of",
            Purpose::Read | Purpose::Table | Purpose::Extract => "read",
            Purpose::Capture => "take a picture of",
            Purpose::Hover => "hover over",
            Purpose::Click => "click",
            Purpose::Tick => "set",
            Purpose::Focus => "focus",
            Purpose::Press => return "press a key".into(),
            Purpose::Fill => "fill",
            Purpose::Select => "select in",
            Purpose::Upload => "upload to",
        };
        format!("{verb} `{}`", self.selector)
    }
}

/// The worlds of a frame and of those around it.
pub type Lineage = Vec<World>;

impl Step<'_> {
    pub async fn find(&mut self, search: &mut Search<'_>) -> Result<Found, Failure> {
        loop {
            match self.look(search).await? {
                Ok(found) => {
                    self.missed = None;
                    return Ok(found);
                }
                Err(miss) => {
                    let may_be_blocked = !matches!(miss, Miss::Several(_) | Miss::Obstacle(Obstacle::Gone));
                    self.bear(search, miss).await?;
                    if may_be_blocked {
                        self.free_slot = search.slot;
                        Box::pin(self.run_handlers()).await?;
                    }
                }
            }
        }
    }

    /// Notes what was in the way and pauses before the next look, or fails if waiting cannot help.
    pub async fn bear(&mut self, search: &mut Search<'_>, miss: Miss) -> Result<(), Failure> {
        let is_ambiguous = matches!(miss, Miss::Several(_));
        search.ambiguous_since = is_ambiguous.then(|| search.ambiguous_since.unwrap_or_else(Instant::now));
        self.missed = match miss {
            Miss::Obstacle(_) => None,
            _ => search.create_request(Value::Null).ok().map(|request| (search.selector.into(), request)),
        };
        let mut seen = match miss {
            Miss::Absent => "nothing matched".into(),
            Miss::Unanswered => "nothing matched, and a frame did not answer".into(),
            Miss::Hidden => "it was hidden".into(),
            Miss::Several(count) => format!("{count} visible elements matched; narrow the selector down to one"),
            Miss::Obstacle(Obstacle::NotYet(seen)) => seen,
            Miss::Obstacle(Obstacle::Gone) => "the page was still loading".into(),
            Miss::Obstacle(Obstacle::Never(why)) => return Err(search.failure(&why).permanent()),
        };
        if search.ambiguous_since.is_some_and(|since| since.elapsed() > AMBIGUITY_LASTS) {
            return Err(search.failure(&seen));
        }
        if self.window.tabs.borrow().open.len() > 1 {
            seen.push_str(" (in a pop-up; `close: true` returns to the page behind it)");
        }
        self.overdue = search.overdue(&seen);
        if self.context.options.element_timeout.is_some_and(|limit| search.started_at.elapsed() > limit) {
            return Err(self.overdue.clone());
        }
        sleep(search.pause).await;
        search.pause = (search.pause * 2).clamp(Duration::from_millis(2), LONGEST_PAUSE);
        Ok(())
    }

    pub async fn look(&mut self, search: &mut Search<'_>) -> Result<Result<Found, Miss>, Failure> {
        if search.pause.is_zero() && !search.is_quiet {
            self.overdue = search.overdue("the page or one of its frames did not answer");
        }
        let request = search.create_request(self.until())?;
        let frames = self.window.front(steady_frames)?;
        let result = match search.prefetched.take() {
            Some(found) => Ok(found),
            None => look_in(frames, request, search).await,
        };
        Ok(result.and_then(|found| {
            // Even taking the focus can set off a navigation, which would lose what is typed next.
            let is_steady = self.window.front(|tab| is_steady(tab, &found.world.frame)).unwrap_or(false);
            if is_steady { Ok(found) } else { Err(Obstacle::Gone.into()) }
        }))
    }
}

/// Whether the tab has this frame, and neither it nor a frame around it is about to be replaced.
fn is_steady(tab: &Tab, frame: &str) -> bool {
    tab.frames.contains_key(frame) && !tab.lineage(frame).any(|frame| frame.is_leaving())
}

pub fn steady_frames(tab: &Tab) -> Vec<Lineage> {
    let steady = tab.frames.keys().filter(|id| is_steady(tab, id));
    steady.filter_map(|id| tab.lineage(id).map(|frame| frame.world.clone()).collect()).collect()
}

async fn look_in(mut frames: Vec<Lineage>, request: Value, search: &mut Search<'_>) -> Result<Found, Miss> {
    let (lineage, request) = match frames.len() {
        0 => return Err(Obstacle::Gone.into()),
        1 => (frames.remove(0), request),
        _ => choose_frame(frames, &request, search.purpose).await?,
    };
    let ready = match lineage[0].ask("find", [request.clone()]).await? {
        Finding::Ready(ready) => ready,
        Finding::MatchCounts(counts) => return Err(Miss::of(counts.total, counts.usable)),
    };
    let is_guarded = matches!(search.purpose, Purpose::Click | Purpose::Tick | Purpose::Press | Purpose::Fill);
    let mut found = Found { world: lineage[0].clone(), ready, request, is_guarded };
    if found.ready.point.is_some() {
        found.ready.point = leave_frames(&lineage, found.ready.point).await.inspect_err(|_| search.recenter = true)?;
    }
    Ok(found)
}

/// Counts the matches of all frames at once, and gives the one frame that has the element, with the request for it.
async fn choose_frame(frames: Vec<Lineage>, request: &Value, purpose: Purpose) -> Result<(Lineage, Value), Miss> {
    let all_counts = join_all(frames.iter().map(|lineage| count_matches(lineage, request, purpose))).await;
    let mut matching = Vec::new();
    let mut has_silent_frame = false;
    for (lineage, counts) in frames.into_iter().zip(all_counts) {
        match counts {
            Some(Ok((counts, request))) if counts.total > 0 => matching.push(((lineage, request), counts)),
            Some(Err(obstacle)) if lineage.len() == 1 => return Err(obstacle.into()),
            None => has_silent_frame = true,
            _ => {}
        }
    }
    if matching.iter().any(|(_, counts)| counts.exact) {
        matching.retain(|(_, counts)| counts.exact);
    }
    let (total, usable) =
        matching.iter().fold((0, 0), |sum, (_, counts)| (sum.0 + counts.total, sum.1 + counts.usable));
    match matching.into_iter().find(|(_, counts)| counts.usable > 0) {
        Some((chosen, _)) if usable == 1 || purpose == Purpose::See => Ok(chosen),
        Some((chosen, counts)) if usable == counts.usable && purpose == Purpose::Extract => Ok(chosen),
        None if total == 0 && has_silent_frame => Err(Miss::Unanswered),
        _ => Err(Miss::of(total, usable)),
    }
}

/// `None` if the frame does not answer.
async fn count_matches(
    lineage: &[World],
    request: &Value,
    purpose: Purpose,
) -> Option<Result<(MatchCounts, Value), Obstacle>> {
    let count = async {
        let request = enter_frames(lineage, request).await?;
        let mut counts: MatchCounts = lineage[0].ask("count", [request.clone()]).await?;
        if counts.usable > 0 && purpose != Purpose::Upload && leave_frames(lineage, None).await.is_err() {
            counts.usable = 0;
        }
        Ok((counts, request))
    };
    let channel = &lineage[0].channel;
    if channel.session == lineage.last()?.channel.session {
        return Some(count.await);
    }
    timeout(FRAME_TIMEOUT.checked_sub(channel.silence())?, count).await.ok()
}

/// The request for a frame, which says how much of a chain the frames around it have matched.
pub async fn enter_frames(lineage: &[World], request: &Value) -> Result<Value, Obstacle> {
    let (mut request, is_chain) = (request.clone(), request["parts"].get(1).is_some());
    request["starts"] = json!([0]);
    for (child, parent) in lineage.iter().zip(&lineage[1..]).rev().filter(|_| is_chain) {
        request["starts"] = parent.ask_of_owner("enterFrame", &child.frame, request.clone()).await?;
    }
    Ok(request)
}

/// Carries a point out to the tab's coordinates, checking that each frame on the way is visible and not covered.
async fn leave_frames(lineage: &[World], mut point: Option<Point>) -> Result<Option<Point>, Obstacle> {
    for (child, parent) in lineage.iter().zip(&lineage[1..]) {
        point = parent.ask_of_owner("leaveFrame", &child.frame, json!(point)).await?;
    }
    Ok(point)
}
