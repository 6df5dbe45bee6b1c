//! What evidence records of a page: a report in text, and a picture with its sensitive parts covered.

use crate::agent::World;
use crate::capture;
use crate::find::steady_frames;
use crate::navigate::redact_url;
use crate::selector::parse_selector;
use crate::window::Window;
use futures_util::future::{join_all, try_join_all};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::timeout;

const OUTLINE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_OUTLINE_LINE_COUNT: usize = 60;

/// It holds no value of a field, and is not masked yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PageReport {
    pub url: String,
    pub title: String,
    /// Headings, alerts and controls, each as `role: name`.
    pub outline: Vec<String>,
    pub console_errors: Vec<String>,
    pub failed_requests: Vec<String>,
    /// Oldest first, as are the two lists before it.
    pub actions: Vec<String>,
}

#[derive(Deserialize)]
struct Outline {
    title: String,
    lines: Vec<String>,
}

impl PageReport {
    /// Masks what came from the page's content, as against its addresses.
    pub fn mask_content(&mut self, options: &crate::Options) {
        self.outline
            .iter_mut()
            .chain(&mut self.console_errors)
            .chain([&mut self.title])
            .for_each(|text| options.mask_text(text));
    }

    pub fn iter_texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let lists = [&mut self.outline, &mut self.console_errors, &mut self.failed_requests, &mut self.actions];
        lists.into_iter().flatten().chain([&mut self.url, &mut self.title])
    }
}

impl std::fmt::Display for PageReport {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "URL: {}\nTitle: {}", self.url, self.title)?;
        let Self { outline, console_errors, failed_requests, actions, .. } = self;
        let lists = [
            ("Last actions", actions),
            ("Console errors", console_errors),
            ("Failed requests", failed_requests),
            ("Outline", outline),
        ];
        lists
            .iter()
            .filter(|(_, lines)| !lines.is_empty())
            .try_for_each(|(heading, lines)| write!(f, "\n{heading}:\n  {}", lines.join("\n  ")))
    }
}

pub async fn report_page(window: &Window, actions: Vec<String>) -> Option<PageReport> {
    let read_tab = window.front(|tab| PageReport {
        url: redact_url(tab.unreachable.as_ref().unwrap_or(&tab.url)),
        console_errors: tab.problems.console_errors.clone().into(),
        failed_requests: tab.problems.failed_requests.clone().into(),
        actions,
        ..PageReport::default()
    });
    let (mut report, frames) = (read_tab.ok()?, window.front(steady_frames).ok()?);
    let ask = |world: &World| {
        timeout(OUTLINE_TIMEOUT, world.ask::<Outline, 1>("outlinePage", [MAX_OUTLINE_LINE_COUNT.into()]))
    };
    for (lineage, outline) in frames.iter().zip(join_all(frames.iter().map(|lineage| ask(&lineage[0]))).await) {
        let Ok(Ok(Outline { title, lines })) = outline else { continue };
        let prefix = if lineage.len() == 1 { "" } else { "(in a frame) " };
        report.outline.extend(lines.iter().map(|line| format!("{prefix}{line}")));
        if lineage.len() == 1 {
            report.title = title;
        }
    }
    report.outline.truncate(2 * MAX_OUTLINE_LINE_COUNT);
    Some(report)
}

/// Removes the covers, also when the picture is given up.
struct Covers(Vec<World>);

impl Drop for Covers {
    fn drop(&mut self) {
        self.0.iter().for_each(|world| drop(world.ask::<(), 0>("uncoverElements", [])));
    }
}

pub type IsSensitive<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// `None` unless every frame was covered from before the picture until after it.
pub async fn take_covered_picture(
    window: &Window,
    selectors: &[String],
    is_sensitive: IsSensitive<'_>,
) -> Option<Vec<u8>> {
    let selectors = json!(selectors.iter().map(|selector| parse_selector(selector).ok()).collect::<Option<Vec<_>>>()?);
    let list_worlds =
        || window.front(|tab| tab.frames.values().map(|frame| frame.world.clone()).collect::<Option<Vec<_>>>()).ok()?;
    let cover_all = async |worlds: &[World]| {
        let counts = try_join_all(worlds.iter().map(|world| cover_frame(world, &selectors, is_sensitive))).await;
        counts.ok().map(|counts| counts.into_iter().sum::<usize>())
    };
    let covers = Covers(list_worlds()?);
    cover_all(&covers.0).await?;
    let picture = capture::viewport(&window.channel().ok()?).await.ok()?;
    let is_unchanged = cover_all(&covers.0).await? == 0 && list_worlds()?.len() == covers.0.len();
    is_unchanged.then_some(picture)
}

/// Returns how many elements were not covered before.
async fn cover_frame(
    world: &World,
    selectors: &Value,
    is_sensitive: IsSensitive<'_>,
) -> Result<usize, crate::agent::Obstacle> {
    let texts: Vec<[String; 2]> = world.ask("listTexts", []).await?;
    let find_marked =
        |column: usize| (0..texts.len()).filter(|index| is_sensitive(&texts[*index][column])).collect::<Vec<_>>();
    world.ask("coverElements", [json!({"joined": find_marked(0), "own": find_marked(1)}), selectors.clone()]).await
}
