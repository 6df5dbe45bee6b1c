//! Watches runs, for the log and for Prometheus.

use crate::App;
use crate::log::log_at;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};
use retoma_machine::{EventKind, Next, Status};
use retoma_mask::Masked;
use retoma_runtime::{HistoryEvent, Observer, RunName, RunResult};
use std::time::Duration;
use tracing::Level;

const RUN_BUCKETS: [f64; 10] = [0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 600.0, 3600.0, 86_400.0];
const STEP_BUCKETS: [f64; 8] = [0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 600.0];
const COMMIT_BUCKETS: [f64; 10] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0];

pub struct Metrics {
    registry: Registry,
    runs_ended: IntCounterVec,
    run_duration: HistogramVec,
    step_duration: HistogramVec,
    step_errors: IntCounterVec,
    commit_duration: Histogram,
    failures: IntCounter,
}

fn register<T: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<T>) -> T {
    let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("each metric has a valid name of its own")
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = Registry::new();
        let add_counter =
            |name, help, labels: &[&str]| register(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let add_histogram = |name, help, buckets: &[f64], labels: &[&str]| {
            register(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), labels))
        };
        let commit_help = "From handing a commit to the store until it is on disk.";
        Self {
            runs_ended: add_counter("retoma_runs_ended_total", "Runs that ended on this node.", &["flow", "status"]),
            step_errors: add_counter(
                "retoma_step_errors_total",
                "Errors of steps, whether or not a policy dealt with them.",
                &["flow"],
            ),
            run_duration: add_histogram(
                "retoma_run_duration_seconds",
                "From a run's start to its end, with its waits.",
                &RUN_BUCKETS,
                &["flow"],
            ),
            step_duration: add_histogram(
                "retoma_step_duration_seconds",
                "One attempt of a step that reaches the outside.",
                &STEP_BUCKETS,
                &["flow", "step"],
            ),
            commit_duration: add_histogram("retoma_commit_duration_seconds", commit_help, &COMMIT_BUCKETS, &[])
                .with_label_values::<&str>(&[]),
            failures: register(
                &registry,
                IntCounter::new("retoma_troubles_total", "Failures to use the store, deliver an alert or claim a run."),
            ),
            registry,
        }
    }
}

impl Observer for Metrics {
    fn report_event(&self, run: RunName, line: &Masked<HistoryEvent>) {
        if matches!(line.kind, EventKind::Failed { raised: true, .. }) {
            self.step_errors.with_label_values(&[run.flow]).inc();
        }
        let level = match line.kind {
            EventKind::Ended { .. } => return,
            EventKind::Failed { next: Next::Repeat { .. }, .. } => Level::DEBUG,
            EventKind::Failed { raised: true, .. } | EventKind::Warning { .. } | EventKind::SetAside => Level::WARN,
            EventKind::Log { .. } | EventKind::Verified { .. } | EventKind::Resolved { .. } | EventKind::Resumed => {
                Level::INFO
            }
            _ => Level::DEBUG,
        };
        let (step, item, item_label) = (line.step.as_deref(), line.item, line.item_label.as_deref());
        log_at!(level, flow = run.flow, run = run.id, step, item, item_label, "{}", line.kind);
    }

    fn report_step(&self, flow: &str, step: &str, duration: Duration) {
        self.step_duration.with_label_values(&[flow, step]).observe(duration.as_secs_f64());
    }

    fn report_commit(&self, duration: Duration) {
        self.commit_duration.observe(duration.as_secs_f64());
    }

    fn report_end(&self, run: &Masked<RunResult>) {
        let (flow, status, ms) =
            (&*run.flow, run.status.as_str(), run.ended_at.unwrap_or_default().saturating_sub(run.started_at));
        self.runs_ended.with_label_values(&[flow, status]).inc();
        self.run_duration.with_label_values(&[flow]).observe(ms as f64 / 1000.0);
        let level = match run.status {
            Status::Succeeded => Level::DEBUG,
            Status::Cancelled => Level::INFO,
            _ => Level::WARN,
        };
        let (step, error) = run.error.as_ref().map(|error| (&*error.step, &*error.error)).unzip();
        log_at!(level, flow, run = run.id, status, step, error, ms, "run ended");
    }

    fn report_error(&self, text: &str) {
        self.failures.inc();
        tracing::error!("{text}");
    }
}

impl Metrics {
    /// Prometheus's text format.
    pub async fn render(&self, app: &App) -> String {
        let (load, files, alerts) =
            (app.scheduler.get_load(), app.flows.all(), app.engine.outbox.count_undelivered().await.ok());
        // A series that starts at zero lets `increase` see its first event.
        for flow in files.iter().map(|file| &*file.name) {
            let endings = Status::ALL.into_iter().filter(|status| !status.is_live());
            endings.for_each(|status| _ = self.runs_ended.with_label_values(&[flow, status.as_str()]));
            _ = (self.run_duration.with_label_values(&[flow]), self.step_errors.with_label_values(&[flow]));
        }
        let broken_count = files.iter().filter(|file| file.problem.is_some()).count();
        let readings = [
            ("retoma_runs_in_progress", "Runs that this node is driving.", Some(load.in_progress as u64)),
            ("retoma_runs_queued", "Runs in the store that wait for room.", Some(load.queued)),
            ("retoma_flow_files_broken", "Flow files that are not serving as they now are.", Some(broken_count as u64)),
            ("retoma_store_up", "Whether the store answers a read.", Some(alerts.is_some().into())),
            ("retoma_alerts_undelivered", "Alerts in the store's outbox.", alerts),
        ];
        let gauges = Registry::new();
        for (name, help, value) in readings {
            value.inspect(|value| register(&gauges, IntGauge::new(name, help)).set(*value as i64));
        }
        TextEncoder::new().encode_to_string(&[self.registry.gather(), gauges.gather()].concat()).unwrap_or_default()
    }
}
