//! The pages about runs. All that they show was masked before it was stored.

mod candidates;
mod counters;
pub mod evidence;
pub mod files;
pub mod item;
mod items;
pub mod list;
mod overview;
pub mod saga;
mod samples;
mod timeline;
mod waits;

pub use counters::CounterCache;

use crate::lang::Lang;
use crate::picture::Picture;
use crate::web::{Answer, Visit};
use crate::yaml::Document;
use crate::{Shared, flows, layout};
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use retoma_flow::Step;
use retoma_machine::{Status, WriteStatus};
use retoma_runtime::RunResult;
use retoma_server::Caller;
use std::time::Instant;

/// Milliseconds between looks at a run. An ended one may yet be resumed by someone else.
const ENDED_PACE: u128 = 10_000;
const LIVE_PACE: u128 = 1000;
const CATCHING_UP_PACE: u128 = 300;
/// Reading a run's state is followed by a rest this many times as long.
const REST: u128 = 10;
/// Any further writes in doubt belong to items, which have their own buttons.
const MAX_DOUBT_COUNT: u64 = 10;

fn pace(run: &RunResult) -> u128 {
    if run.status.is_live() { LIVE_PACE } else { ENDED_PACE }
}

fn rested(run: &RunResult, started: Instant) -> u128 {
    pace(run).max(started.elapsed().as_millis() * REST)
}

pub async fn page(
    State(console): Shared,
    visit: Visit,
    Caller(actor): Caller,
    Path(id): Path<String>,
    Query(lines): Query<timeline::Window>,
    Query(records): Query<evidence::Window>,
    Query(items): Query<items::Window>,
) -> Answer {
    let (t, engine) = (visit.t, &console.app.engine);
    let (run, version) = (engine.repository.get_brief_result(&id).await?, engine.get_version(&id).await?);
    let (program, counters) = (&version.program, console.counter_cache.look(&engine.repository, &id).await?);
    let ledger = engine.open_ledger(&id).await?;
    let timeline = timeline::render(&engine.repository, ledger, &run, &counters, &lines, t).await?;
    let evidence = evidence::render(&engine.repository, &run, &records, t).await?;
    let items = items::render(ledger, &run, &items, t).await?;
    let doubts = match run.can_reopen() && run.status != Status::Partial {
        true => ledger.list_writes(&id, Some(WriteStatus::InDoubt), 1, MAX_DOUBT_COUNT).await?.into_inner(),
        false => Vec::new(),
    };
    let has_doubt = !doubts.is_empty() || run.is_error_in_doubt();
    let waits = waits::render(&engine.repository, &run, &actor, t).await?;
    let is_restored = run.can_reopen() && engine.repository.is_restored(&id).await?;
    let samples = engine.get_samples(&id).await?;
    let files = files::list_files(&console.app, &id, program, &samples).await?;
    let gates = flows::gates(&console.app, if run.status.is_live() { &program.settings.gates } else { &[] }, t).await?;
    let current = console.app.flows.get(&run.flow).and_then(|file| file.version.clone());
    let candidates =
        candidates::render(ledger, &run, program, current.as_ref().map(|current| &*current.program), t).await?;

    let (is_live, is_behind) = (run.status.is_live(), counters.read < run.event_count);
    let mark = |step: &Step| Some(counters.mark(&step.name, is_live, t));
    let document = Document::parse(&program.sources[0].text).ok();
    let picture =
        document.map(|document| Picture { program, document: &document, t, editing: None, mark: &mark }.render());
    let pace = if is_behind { CATCHING_UP_PACE } else { pace(&run) };
    let content = html! {
        header #heading.heading data-live=(pace) { (overview::heading(&run, t)) }
        (overview::render_cancel_dialog(&run, program, t))
        #facts.card data-live=(pace) { (overview::facts(&run, engine.now(), t)) (gates) }
        #failure data-live=(pace) {
            (overview::render_failure(&run, &doubts, t))
            (saga::render_notice(&run, has_doubt, t))
            @if is_restored { (overview::render_restore_notice(t)) }
            (timeline::render_run_warnings(&counters, t))
        }
        #candidates data-live=(pace) { (candidates) }
        #waits data-live=(pace) { (waits) }
        #correction data-live=(pace) { (overview::correction(&run, &version, current.as_deref(), t)) }
        section #items.card data-live=(pace) { (items) }
        .split.run {
            #picture data-live=(pace) {
                @if is_behind && !is_live {
                    p.notice.busy {
                        (t.say("Counting the history… ", "Contando o histórico… "))
                        (counters.read * 100 / run.event_count) "%"
                    }
                }
                @if let Some(picture) = picture { (picture) }
            }
            div {
                section #files.card data-live=(pace) { (files::render(&id, &files, t)) }
                section #samples.card data-live=(pace) { (samples::render(&samples, t)) }
                section #timeline.card data-live=(pace) { (timeline) }
                section #evidence.card data-live=(pace) { (evidence) }
                (variables_card(&run, if is_live { 0 } else { ENDED_PACE }, t))
            }
        }
    };
    Ok(layout::page(&visit, &run.flow, content))
}

/// A live run's variables are read from its whole state, which can be large. So the page does not wait for them.
pub async fn variables(State(console): Shared, Visit { t, .. }: Visit, Path(id): Path<String>) -> Answer {
    let started = Instant::now();
    let run = console.app.engine.get_result(&id).await?;
    Ok(variables_card(&run, rested(&run, started), t))
}

fn variables_card(run: &RunResult, pace: u128, t: Lang) -> Markup {
    html! {
        section #variables.card data-live=(pace) data-from={ "/runs/" (run.id) "/variables" } {
            (overview::variables(run, t))
        }
    }
}
