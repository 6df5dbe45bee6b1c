//! Names the elements that a selector matched, or may have meant. Nothing here acts on one.

use crate::find::{enter_frames, steady_frames};
use crate::options::Options;
use crate::window::Window;
use futures_util::future::join_all;
use retoma_model::{ErrorKind, Failure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;

const MAX_NEAREST_COUNT: usize = 3;
const MAX_MATCH_COUNT: usize = 5;
/// It comes after the step's deadline.
const SUGGESTION_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub role: String,
    /// Its accessible name. A flow may list the key `name` as sensitive, which would mask it.
    pub caption: String,
    pub selector: String,
    #[serde(skip_serializing)]
    score: f64,
}

#[derive(Default, Deserialize)]
pub struct Candidates {
    pub matches: Vec<Candidate>,
    pub nearest: Vec<Candidate>,
}

impl std::fmt::Display for Candidate {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let article = if self.role.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" };
        let name = if self.caption.is_empty() { String::new() } else { format!(" `{}`", self.caption) };
        write!(f, "{article} {}{name} at `{}`", self.role, self.selector)
    }
}

pub async fn list_candidates(window: &Window, request: &Value) -> Candidates {
    let frames = window.front(steady_frames).unwrap_or_default();
    let ask_frames = frames.iter().map(|lineage| {
        tokio::time::timeout(SUGGESTION_TIMEOUT, async {
            let request = enter_frames(lineage, request).await?;
            lineage[0].ask::<Candidates, 2>("listCandidates", [request, MAX_MATCH_COUNT.into()]).await
        })
    });
    let mut all = Candidates::default();
    for Candidates { matches, nearest } in join_all(ask_frames).await.into_iter().flatten().flatten() {
        all.matches.extend(matches);
        all.nearest.extend(nearest);
    }
    all.nearest.sort_by(|a, b| b.score.total_cmp(&a.score));
    all.nearest.truncate(MAX_NEAREST_COUNT);
    all.matches.truncate(MAX_MATCH_COUNT);
    all
}

/// Adds the candidates to the error's text, and as its body.
pub async fn add_candidates(
    window: &Window,
    (selector, request): (String, Value),
    options: &Options,
    mut failure: Failure,
) -> Failure {
    if failure.kind != ErrorKind::Element {
        return failure;
    }
    let (introduction, mut candidates) = match list_candidates(window, &request).await {
        Candidates { matches, .. } if matches.len() > 1 => (":", matches),
        Candidates { matches, nearest } if matches.is_empty() && !nearest.is_empty() => ("; there is", nearest),
        _ => return failure,
    };
    candidates.iter_mut().for_each(|candidate| options.mask_text(&mut candidate.caption));
    failure.text +=
        &format!("{introduction} {}", candidates.iter().map(Candidate::to_string).collect::<Vec<_>>().join(", "));
    Failure { body: json!({"selector": selector, "candidates": candidates}), ..failure }
}
