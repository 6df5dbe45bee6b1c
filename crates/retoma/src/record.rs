//! `retoma record`.

use crate::args::Record;
use crate::output::{self, Exit, Problem};
use crate::run::parse_json_argument;
use retoma_browser::{Browser, Context, Options, Settings};
use retoma_model::counted;
use std::path::Path;
use std::time::Duration;
use tokio::time::Instant;

const OPEN_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn record(args: Record) -> Result<Exit, Problem> {
    if let Some(path) = args.out.as_ref().filter(|path| path.exists()) {
        return Err(format!("{} exists; give --out a new file", path.display()).into());
    }
    let section = args.browser.as_deref().map(|json| parse_json_argument("--browser", json)).transpose()?;
    let options: Options = section
        .map_or(Ok(Options::default()), serde_json::from_value)
        .map_err(|cause| format!("--browser: {cause}"))?;
    let (browser, directory) = (Browser::new(Settings { headed: true, max_pages: 1 }), Path::new("."));
    let deadline = Some(Instant::now() + OPEN_TIMEOUT);
    let context = Context { options: &options, deadline, directory, run_dir: directory, log: &drop, mark: &drop };
    let recording = browser.session().record(&args.url, &context).await;
    if let Ok(recording) = &recording {
        output::err("recording; close the window or press Ctrl-C to finish");
        tokio::select! {
            () = recording.wait_until_closed() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    }
    browser.shut_down().await;
    let recording = recording.map_err(|failure| failure.text)?;
    let yaml = recording.to_yaml();
    match args.out.as_ref().map(|path| (path, std::fs::write(path, &yaml))) {
        Some((path, Ok(()))) => output::err(format_args!(
            "wrote {} to {}",
            counted(recording.get_steps().len() as u64, "step"),
            path.display()
        )),
        // The recording must not be lost.
        Some((path, Err(cause))) => {
            output::out(yaml.trim_end())?;
            return Err(format!("cannot write {}: {cause}", path.display()).into());
        }
        None => output::out(yaml.trim_end())?,
    }
    recording
        .list_secrets()
        .iter()
        .for_each(|name| output::err(format_args!("set its password with: retoma secret set {name}")));
    Ok(Exit::Success)
}
