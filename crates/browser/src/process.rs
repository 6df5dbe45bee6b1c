//! Finds, starts and ends Chromium. It exits by itself when its pipe closes, so it cannot outlive even a `kill -9`.

use crate::connection::Channel;
use crate::profile::Profile;
use crate::relay::{get_interception_params, get_key_digest};
use command_fds::{CommandFdExt, FdMapping};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::watch;

const NAMES: [&str; 5] = ["chromium", "google-chrome-stable", "google-chrome", "chromium-browser", "microsoft-edge"];
const PLACES: [&str; 7] = [
    "/usr/bin/chromium",
    "/usr/bin/chromium-browser",
    "/opt/google/chrome/chrome",
    "/snap/bin/chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
];

const LONGEST_TEMP_PATH: usize = 56;

const FLAGS: &[&str] = &[
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--window-size=1280,900",
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-dev-shm-usage",
    "--disable-search-engine-choice-screen",
    // The relay tells a request from its reply by their direction, which needs one request at a time.
    "--disable-http2",
    // No traffic but the page's own.
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-client-side-phishing-detection",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-sync",
    "--no-pings",
    // These services have no off switch. Chromium refuses port 1 before it looks up or connects to anything.
    "--component-updater=url-source=https://off.invalid:1",
    "--gaia-url=https://off.invalid:1",
    "--gcm-checkin-url=https://off.invalid:1",
    // Pages run at full speed and take input, in front or not, and load only when told to.
    "--allow-pre-commit-input",
    "--disable-auto-reload",
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-hang-monitor",
    "--disable-ipc-flooding-protection",
    "--disable-popup-blocking",
    "--disable-renderer-backgrounding",
];

const DISABLED_FEATURES: &[&str] = &[
    // These call home.
    "AimServerEligibilityEnabled",
    "AutofillServerCommunication",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "Translate",
    // These hold input or timers back until a frame is drawn.
    "DeferRendererTasksAfterInput",
    "PaintHolding",
    // These spend processes and time on what no step uses.
    "InitialWebUI",
    "PreloadTopChromeWebUI",
    "RenderDocument",
    "SpareRendererForSitePerProcess",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
    // The address that the flow names is the one to load.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsFirstModeIncognito",
];

pub fn locate() -> Result<PathBuf, String> {
    let on_path = |name: &Path| {
        let directories: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
        directories.into_iter().map(|directory| directory.join(name)).find(|path| is_program(path))
    };
    if let Some(chosen) = env::var_os("RETOMA_BROWSER").filter(|chosen| !chosen.is_empty()).map(PathBuf::from) {
        let found = if is_program(&chosen) { std::path::absolute(&chosen).ok() } else { on_path(&chosen) };
        return found
            .ok_or_else(|| format!("RETOMA_BROWSER is `{}`, which is not a program; {INSTALL}", chosen.display()));
    }
    (NAMES.iter().find_map(|name| on_path(name.as_ref())))
        .or_else(|| PLACES.iter().map(PathBuf::from).find(|path| is_program(path)))
        .ok_or_else(|| format!("no Chrome or Chromium was found; {INSTALL}"))
}

const INSTALL: &str = "install one (`apt install chromium`, `dnf install chromium` or \
    `brew install --cask google-chrome`), or set RETOMA_BROWSER to its path";

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// A running Chromium. Dropping it ends the process.
pub struct Chromium {
    pub channel: Channel,
    pub downloads: PathBuf,
    /// Set to ask for the end. The supervisor drops its receiver once nothing is left.
    stop: watch::Sender<bool>,
}

impl Chromium {
    /// Does not wait for the browser to be up: commands queue in the pipe until it is.
    pub fn start(program: &Path, headed: bool) -> io::Result<Self> {
        let profile = Profile::create()?;
        let (their_commands, commands) = io::pipe()?;
        let (messages, their_messages) = io::pipe()?;
        let pipes = vec![
            FdMapping { parent_fd: their_commands.into(), child_fd: 3 },
            FdMapping { parent_fd: their_messages.into(), child_fd: 4 },
        ];
        let channel = Channel::new(pipe::Sender::from_owned_fd(commands.into())?);
        let messages = pipe::Receiver::from_owned_fd(messages.into())?;
        let child = command(program, profile.path(), headed).fd_mappings(pipes).map_err(io::Error::other)?.spawn()?;

        let downloads = profile.path().join("downloads");
        let (stop, stopped) = watch::channel(false);
        tokio::spawn(supervise(Process { child, _profile: profile }, channel.clone(), messages, stopped));
        let pages = json!([{"type": "page"}]);
        channel.post(
            "Target.setAutoAttach",
            json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": pages}),
        );
        channel.post("Fetch.enable", get_interception_params());
        Ok(Self { channel, downloads, stop })
    }

    pub fn is_up(&self) -> bool {
        !*self.stop.borrow() && !self.channel.is_closed()
    }

    pub fn ask_to_end(&self) {
        self.stop.send_replace(true);
    }

    /// Returns when the processes and the profile are gone.
    pub async fn end(&self) {
        self.ask_to_end();
        self.stop.closed().await;
    }
}

fn command(program: &Path, profile: &Path, headed: bool) -> Command {
    let mut command = Command::new(program);
    command.args(FLAGS).arg(format!("--disable-features={}", DISABLED_FEATURES.join(",")));
    command.arg(format!("--user-data-dir={}", profile.display()));
    command.arg(format!("--ignore-certificate-errors-spki-list={}", get_key_digest()));
    if !headed {
        command.args(["--headless", "--disable-gpu", "--mute-audio"]);
    }
    // SAFETY: geteuid has no preconditions.
    if unsafe { libc::geteuid() } == 0 {
        // Chromium refuses to start as root with its sandbox on.
        command.arg("--no-sandbox");
    }
    // Temporary files and crash dumps go with the profile, unless its path leaves no room for a socket's name.
    let temp = if profile.as_os_str().len() <= LONGEST_TEMP_PATH { profile } else { Path::new("/tmp") };
    command.env("TMPDIR", temp).env("BREAKPAD_DUMP_LOCATION", profile).env_remove("RETOMA_KEY");
    // A group of its own can be killed as one, and is spared the terminal's Ctrl-C.
    command.process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

struct Process {
    child: Child,
    _profile: Profile,
}

impl Process {
    /// The profile is thrown away, so there is nothing to close gently.
    fn kill(&self) {
        if let Some(group) = self.child.id().and_then(|id| libc::pid_t::try_from(id).ok()) {
            // SAFETY: killpg takes no pointers. The child is not yet reaped, so the group id is still its own.
            unsafe { libc::killpg(group, libc::SIGKILL) };
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

async fn supervise(mut process: Process, channel: Channel, messages: pipe::Receiver, mut stop: watch::Receiver<bool>) {
    let complaint = tokio::spawn(last_complaint(process.child.stderr.take()));
    let asked = tokio::select! {
        () = channel.receive(messages) => false,
        _ = stop.wait_for(|stop| *stop) => true,
    };
    let was_up = channel.has_answered();
    if was_up || asked {
        channel.close(if asked { "the browser was shut down" } else { "the browser crashed or was closed" });
    }
    process.kill();
    let _ = process.child.wait().await;
    // Every one of Chromium's processes holds its stderr, so the end of that is the end of them all.
    let complaint = tokio::time::timeout(Duration::from_secs(3), complaint).await;
    if !channel.is_closed() {
        let complaint = complaint.ok().and_then(Result::ok).flatten();
        channel.close(&format!("the browser did not start: {}", complaint.as_deref().unwrap_or("it gave no reason")));
    }
    drop(process);
    drop(stop);
}

/// The line that best explains an early exit: the last fatal one, or else the last.
async fn last_complaint(stderr: Option<ChildStderr>) -> Option<String> {
    let mut lines = BufReader::new(stderr?).split(b'\n');
    let (mut last, mut fatal) = (None, None);
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line).trim().to_owned();
        if line.contains("FATAL") || line.contains("$DISPLAY") {
            fatal = Some(line);
        } else if !line.is_empty() {
            last = Some(line);
        }
    }
    fatal.or(last)
}
