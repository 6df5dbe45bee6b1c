//! The alert for a cron flow that has not succeeded in time. It goes out once, until a run succeeds again.

use crate::outbox::Alert;
use crate::{Engine, Result, RunFilter};
use retoma_flow::{Occasion, Program};
use retoma_machine::Status;
use retoma_mask::Masked;
use retoma_model::{Millis, duration, json_text};
use serde::{Deserialize, Serialize};

/// What the store holds for a flow.
#[derive(Default, Serialize, Deserialize)]
struct Watch {
    schedule: String,
    /// Every scheduled time up to this one has been judged.
    through: Millis,
    is_reported: bool,
}

impl Engine {
    /// Judges the scheduled times whose deadline has passed, and returns when to call it again.
    pub async fn check_deadline(&self, program: &Program) -> Result<Millis> {
        let (store, flow, settings) = (&self.access.store, &**program.name(), &program.settings);
        let name = format!("cron deadline {flow}");
        let watched = settings.cron.as_ref().and_then(|cron| Some((&cron.schedule, cron.deadline?)));
        loop {
            let (stored, now, mut messages) = (store.get_shared(&name).await?, self.now(), Vec::new());
            let watch: Watch = stored.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            let next = match watched {
                None if watch.schedule.is_empty() => return Ok(Millis::MAX),
                None => Watch::default(),
                Some((schedule, _)) if watch.schedule != schedule.text => {
                    Watch { schedule: schedule.text.clone(), through: now, is_reported: false }
                }
                Some((schedule, deadline)) => {
                    let time = schedule.next_after(watch.through).unwrap_or(Millis::MAX);
                    if time.saturating_add(deadline) > now {
                        return Ok(time.saturating_add(deadline));
                    }
                    let filter = RunFilter {
                        flow: Some(flow),
                        status: Some(Status::Succeeded.as_str()),
                        ..RunFilter::default()
                    };
                    let succeeded_at = store.list_runs(filter, 1).await?.pop().map(|run| run.updated_at);
                    match succeeded_at.filter(|succeeded_at| *succeeded_at >= time) {
                        Some(succeeded_at) => Watch { through: succeeded_at, is_reported: false, ..watch },
                        None => {
                            let alerts = settings.alerts.iter().filter(|_| !watch.is_reported);
                            let alerts = alerts.flat_map(|alerts| create_alert(flow, time, deadline).fan_out(alerts));
                            messages.extend((time..).zip(alerts.map(|alert| Masked::from_store(json_text(&alert)))));
                            Watch { through: now - deadline, is_reported: true, ..watch }
                        }
                    }
                }
            };
            store.swap_with_messages(&name, stored.as_deref(), &json_text(&next), messages).await?;
            self.outbox.wakeup.notify_one();
        }
    }
}

fn create_alert(flow: &str, time: Millis, deadline: Millis) -> Alert {
    let time = jiff::Timestamp::from_millisecond(time as i64).unwrap_or_default();
    Alert {
        flow: flow.into(),
        occasion: Some(Occasion::Overdue),
        subject: format!("{flow} is overdue"),
        text: format!(
            "{flow} was due at {time}, and no run of it has succeeded within {} of that.\n",
            duration::show(deadline)
        ),
        ..Alert::default()
    }
}
