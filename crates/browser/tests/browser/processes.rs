//! Each of these runs again as a child process with a temporary directory of its own, which is how it tells the
//! Chromium that it started from any other.

use crate::harness::{AMPLE, BRIEF, RUNTIME, Run, browser, eventually};
use crate::site::{Site, hang, html, status};
use retoma_model::ErrorKind::{Browser, NoPage};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{env, fs, thread};
use tempfile::TempDir;

const IN_CHILD: &str = "RETOMA_TEST_CHILD";

fn is_child() -> bool {
    env::var_os(IN_CHILD).is_some()
}

fn run_child(temp: &Path, variables: &[(&str, &str)]) -> ExitStatus {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    let output = child.env(IN_CHILD, "1").env("TMPDIR", temp).envs(variables.iter().copied()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("running 1 test"));
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    output.status
}

fn isolated(variables: &[(&str, &str)], test: impl FnOnce(&Path)) {
    if is_child() {
        test(&env::temp_dir());
    } else {
        assert!(run_child(TempDir::new().unwrap().path(), variables).success());
    }
}

struct Process {
    id: i32,
    resident_kib: u64,
    command: String,
}

fn chromium_processes(temp: &Path) -> Vec<Process> {
    let listing = Command::new("ps").args(["-A", "-ww", "-o", "pid=,rss=,args="]).output().unwrap().stdout;
    let profile = format!("{}/retoma-browser-", temp.display());
    let parse = |line: &str| {
        let mut numbers = line.split_whitespace();
        let (id, resident_kib) = (numbers.next().unwrap().parse().unwrap(), numbers.next().unwrap().parse().unwrap());
        Process { id, resident_kib, command: line.into() }
    };
    String::from_utf8_lossy(&listing).lines().filter(|line| line.contains(&profile)).map(parse).collect()
}

fn profiles(temp: &Path) -> Vec<String> {
    let names = fs::read_dir(temp).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("retoma-browser-")).collect()
}

fn kill(id: i32) {
    // SAFETY: kill takes no pointers.
    unsafe { libc::kill(id, libc::SIGKILL) };
}

#[test]
fn chromium_starts_at_the_first_open_and_leaves_nothing_when_idle_or_shut_down() {
    isolated(&[], |temp| {
        let (browser, site) = (browser(4), Site::serve(vec![("/", html("")), ("/slow", hang())]));
        let is_clean = || chromium_processes(temp).is_empty() && profiles(temp).is_empty();
        let run = Run::on(&browser);
        assert!(is_clean());
        run.ok(json!({"open": site.url("/")}));
        let processes = chromium_processes(temp);
        assert!(!processes.is_empty() && processes.iter().all(|process| !process.command.contains("debugging-port")));
        drop(run);
        eventually("an idle Chromium exits", is_clean);

        let run = Run::on(&browser);
        run.ok(json!({"open": site.url("/")}));
        run.within(BRIEF, json!({"open": site.url("/slow")})).unwrap_err();
        RUNTIME.block_on(browser.shut_down());
        assert!(is_clean());
    });
}

#[test]
fn no_process_outlives_a_kill_and_the_next_start_removes_the_stale_profile() {
    if is_child() {
        let spin =
            "<script>onload = () => setTimeout(() => { navigator.sendBeacon('/spin'); for (;;); }, 100)</script>";
        let site = Site::serve(vec![("/", html(spin)), ("/spin", status(204))]);
        let runs = [Run::on(&browser(1)), Run::on(&browser(1))];
        for run in &runs {
            run.ok(json!({"open": site.url("/")}));
        }
        eventually("the pages spin", || site.count("POST /spin") == 2);
        return kill(std::process::id().try_into().unwrap());
    }
    let temp = TempDir::new().unwrap();
    let mut stale = Vec::new();
    for _ in 0..2 {
        assert_eq!(run_child(temp.path(), &[]).signal(), Some(libc::SIGKILL));
        eventually("Chromium exits", || chromium_processes(temp.path()).is_empty());
        let left = profiles(temp.path());
        assert_eq!(left.len(), 2, "a live profile must be spared");
        assert!(left.iter().all(|profile| !stale.contains(profile)));
        stale = left;
    }
}

#[test]
fn a_crash_is_a_browser_failure_and_the_next_open_starts_afresh() {
    isolated(&[], |temp| {
        let (browser, site) = (browser(1), Site::serve(vec![("/", html("<h1>up</h1>"))]));
        let run = Run::on(&browser);
        for (victim, says) in [("--type=renderer", "the page crashed"), ("--no-startup-window", "the browser crashed")]
        {
            run.ok(json!({"open": site.url("/")}));
            let victims = chromium_processes(temp).into_iter().filter(|process| process.command.contains(victim));
            thread::scope(|scope| {
                scope.spawn(|| victims.for_each(|process| kill(process.id)));
                run.fails(json!({"read": "#never"}), Browser, says);
            });
            run.fails(json!({"read": "h1"}), NoPage, "no page");
        }
        run.ok(json!({"open": site.url("/")}));
        assert_eq!(run.read("h1"), "up");
        RUNTIME.block_on(browser.shut_down());
    });
}

#[test]
fn a_long_temporary_path_does_not_keep_chromium_from_starting() {
    let directory = TempDir::with_prefix("long".repeat(20)).unwrap();
    isolated(&[("TMPDIR", directory.path().to_str().unwrap())], |_| {
        let (browser, site) = (browser(1), Site::serve(vec![("/", html(""))]));
        assert_eq!(Run::on(&browser).ok(json!({"open": site.url("/")})), site.url("/"));
        RUNTIME.block_on(browser.shut_down());
    });
}

#[test]
fn a_missing_or_broken_browser_is_explained() {
    let directory = TempDir::new().unwrap();
    isolated(&[("RETOMA_BROWSER", directory.path().join("chrome").to_str().unwrap())], |_| {
        let (run, open) = (Run::on(&browser(1)), json!({"open": Site::serve(Vec::new()).url("/")}));
        assert!(run.fails(open.clone(), Browser, "apt install chromium").permanent);
        let program = env::var("RETOMA_BROWSER").unwrap();
        fs::write(&program, "#!/bin/sh\necho libnss3.so is missing >&2").unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        run.fails(open, Browser, "did not start: libnss3.so is missing");
    });
}

/// Chromium sends all but loopback requests to the proxy, which only takes note of them.
#[test]
fn chromium_makes_no_requests_of_its_own() {
    let proxy = Site::serve(Vec::new());
    let address = proxy.url("");
    isolated(&[("all_proxy", &address), ("no_proxy", "")], |temp| {
        let site = Site::serve(vec![("/", html("<form><input name=email><input type=password></form>"))]);
        let run = Run::on(&browser(1));
        run.ok(json!({"open": site.url("/")}));
        run.ok(json!({"fill": {"[name=email]": "ana@example.com", "[type=password]": "secret"}}));
        run.eval("new Promise(resolve => setTimeout(resolve, 4000))");
        run.within(AMPLE, json!({"open": "http://page.invalid/"})).unwrap_err();
        drop(run);
        eventually("Chromium exits", || chromium_processes(temp).is_empty());
    });
    if !is_child() {
        let requests: Vec<_> = proxy.requests().into_iter().map(|request| request.line).collect();
        assert_eq!(requests, ["GET http://page.invalid/"]);
    }
}

#[test]
fn memory_levels_off_over_2000_page_loads_with_the_login_kept() {
    isolated(&[], |temp| {
        let ballast = "<h1>page</h1><script>kept = new Array(50000).fill(0.5); console.log(kept)</script>";
        let site = Site::serve(vec![("/login", html("").with("Set-Cookie: user=ana")), ("/page", html(ballast))]);
        let browser = browser(1);
        let run = Run::on(&browser);
        run.ok(json!({"open": site.url("/login")}));
        // The collector makes a sawtooth, so the troughs tell. Kept pages would add 200 MiB a quarter.
        let mut troughs = [u64::MAX; 4];
        for load in 0..2000 {
            run.ok(json!({"open": site.url(&format!("/page?{load}"))}));
            if load % 50 == 0 {
                let resident = chromium_processes(temp).iter().map(|process| process.resident_kib).sum();
                troughs[load / 500] = troughs[load / 500].min(resident);
            }
        }
        assert!(troughs[3] < troughs[1] + 120 * 1024, "KiB in each quarter: {troughs:?}");
        assert_eq!(site.requests().pop().unwrap().cookie, "user=ana");
        RUNTIME.block_on(browser.shut_down());
    });
}
