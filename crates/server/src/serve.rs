//! A node's life: start-up, its standing tasks, and the drain.

use crate::metrics::Metrics;
use crate::oidc::Provider;
use crate::supervisor::supervise;
use crate::{App, Auth, Flows, api, connections, cron, get_setting, log, watches};
use hyper_util::server::graceful::GracefulShutdown;
use retoma_model::limits::Limit;
use retoma_model::{Millis, Role};
use retoma_runtime::{Engine, Options, PrincipalKind, RunRepository, Scheduler};
use retoma_script::Scripts;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

static DRAIN_SECONDS: Limit = Limit::new("RETOMA_MAX_DRAIN_SECONDS", 60, 1);
const RELOAD_POLL: Duration = Duration::from_millis(400);
/// For the last replies and the alert that is being sent.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Config {
    /// `None` serves the flows that are deployed to the store.
    pub dir: Option<PathBuf>,
    pub listen: String,
    /// How long ended runs are kept. `None` is for ever.
    pub retain: Option<Millis>,
    pub headed: bool,
}

/// Serves until SIGTERM or SIGINT, and returns once it has drained.
pub async fn serve(
    repository: RunRepository,
    scripts: Scripts,
    config: Config,
    console: impl FnOnce(Arc<App>) -> axum::Router,
) -> Result<(), String> {
    [&DRAIN_SECONDS, &retoma_runtime::MAX_MEMORY, &connections::REQUEST_SECONDS]
        .into_iter()
        .try_for_each(Limit::check_setting)?;
    log::install(&get_setting("RETOMA_LOG").unwrap_or("info".into()))?;
    let open_directory = |dir: &PathBuf| {
        dir.read_dir()
            .and_then(|_| dir.canonicalize())
            .map_err(|cause| format!("cannot read the directory {}: {cause}", dir.display()))
    };
    let dir = config.dir.as_ref().map(open_directory).transpose()?;
    let listen_for = |kind| signal(kind).map_err(|cause| format!("cannot listen for signals: {cause}"));
    let (mut terminate, mut interrupt) = (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);
    let mut told_to_stop = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };

    let metrics = Arc::new(Metrics::default());
    let options = Options { observer: metrics.clone(), is_headed: config.headed, is_serving: true };
    let engine = Engine::open(repository, scripts, options).await.map_err(|cause| cause.to_string())?;
    let cannot_listen = |cause| format!("cannot listen on {}: {cause}", config.listen);
    let listener = TcpListener::bind(&config.listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    if !address.ip().is_unspecified() {
        engine.links.offer_server_url(&format!("http://{address}"));
    }
    let provider = Provider::from_environment(engine.links.get_server_url())?;
    let (app, new_token) =
        create_app(engine.clone(), dir, provider, metrics).await.map_err(|cause| cause.to_string())?;
    engine.scripts.warm();
    app.flows.reload().await;
    if app.flows.get_deployment() == Some(0) {
        tracing::warn!(
            "nothing is deployed yet; run `retoma deploy DIR`, or serve a directory with `retoma serve DIR`"
        );
    }
    let router = api::router(app.clone(), console(app.clone()));
    announce(address, new_token.as_ref());

    let (drained, when_drained) = watch::channel(());
    let alerts = spawn("alerts", &app, move |app| {
        let mut when_drained = when_drained.clone();
        async move { app.engine.outbox.deliver_until(async { drop(when_drained.changed().await) }).await }
    });
    let work = spawn("scheduler", &app, |app| async move { app.scheduler.run_until_drained().await });
    let inbox = spawn("inbox", &app, |app| async move { app.engine.watch_inbox().await });
    let open = GracefulShutdown::new();
    tokio::select! {
        () = connections::accept(listener, router, &open) => {}
        () = supervise("cron", || cron::keep_time(&app)) => {}
        () = supervise("watches", || watches::keep_watching(&app)) => {}
        () = supervise("reload", || keep_reloading(&app.flows)) => {}
        () = supervise("prune", || keep_pruning(&engine.repository, config.retain)) => {}
        () = told_to_stop() => {}
    }

    tracing::info!(runs = app.scheduler.get_load().in_progress, "draining");
    engine.drain();
    let replies = tokio::spawn(open.shutdown());
    let outcome = tokio::select! {
        _ = work => Ok(()),
        () = told_to_stop() => Err("stopped by a second signal".into()),
        () = sleep(Duration::from_secs(DRAIN_SECONDS.get() as u64)) => Err(format!("the drain took more seconds than {DRAIN_SECONDS}")),
    };
    drop(drained);
    inbox.abort();
    timeout(SHUTDOWN_TIMEOUT, async { tokio::join!(replies, alerts) }).await.ok();
    engine.shut_down().await;
    tracing::info!("stopped");
    outcome.map_err(|cause: String| format!("{cause}; the steps in flight will be resumed as after a crash"))
}

fn spawn<F: Future<Output = ()> + Send + 'static>(
    name: &'static str,
    app: &Arc<App>,
    start: impl Fn(Arc<App>) -> F + Send + Sync + 'static,
) -> tokio::task::JoinHandle<()> {
    let app = app.clone();
    tokio::spawn(supervise(name, move || start(app.clone())))
}

/// Also returns the token that it has generated, if nobody could otherwise be an admin.
async fn create_app(
    engine: Arc<Engine>,
    dir: Option<PathBuf>,
    provider: Option<Provider>,
    metrics: Arc<Metrics>,
) -> retoma_runtime::Result<(Arc<App>, Option<String>)> {
    let (given, principals) = (get_setting("RETOMA_TOKEN"), engine.repository.get_people().list().await?);
    let has_admin = principals.iter().any(|user| user.kind == PrincipalKind::User && user.grant.role == Role::Admin);
    let generated = (given.is_none() && provider.is_none() && !has_admin).then(retoma_mask::random_text::<32>);
    let hosts = get_setting("RETOMA_HOSTS").unwrap_or_default();
    let app = App {
        auth: Auth::new(engine.clone(), given.as_deref().or(generated.as_deref()), &hosts).await?,
        flows: match dir {
            Some(dir) => Flows::new(engine.clone(), dir, false),
            None => Flows::new(engine.clone(), engine.deployments.get_directory().await?, true),
        },
        scheduler: Scheduler::new(engine.clone()).await?,
        input_memory: Default::default(),
        watch_problems: Default::default(),
        engine,
        provider,
        metrics,
    };
    Ok((Arc::new(app), generated))
}

/// On stdout, apart from the log.
fn announce(mut address: SocketAddr, new_token: Option<&String>) {
    let mut text = format!("Listening on http://{address}\n");
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    text.extend(new_token.map(|token| format!("Sign in at http://{address}/sign-in?token={token}\n")));
    std::io::stdout().write_all(text.as_bytes()).ok();
}

async fn keep_reloading(flows: &Flows) {
    loop {
        sleep(RELOAD_POLL).await;
        flows.reload().await;
    }
}

async fn keep_pruning(repository: &RunRepository, retain: Option<Millis>) {
    let Some(age) = retain else { return std::future::pending().await };
    loop {
        match repository.prune(age).await {
            Ok(counts) if counts.runs == 0 => {}
            Ok(counts) => tracing::info!(runs = counts.runs, "old runs removed"),
            Err(cause) => tracing::error!(problem = %cause, "old runs could not be removed"),
        }
        sleep(Duration::from_millis((age / 10).clamp(1000, 600_000))).await;
    }
}
