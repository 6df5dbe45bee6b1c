//! Runs that write, under faults. No accepted run may be lost, and no write lost or doubled.
//!
//! `RETOMA_CHAOS_FAULTS=100 cargo test -p retoma --test server chaos -- --nocapture` is the long form.
//! `RETOMA_CHAOS_SEED` chooses the faults, their victims and their lengths. What they interrupt is up to the scheduler.

use crate::client::{Answer, Client};
use crate::harness::{SERVE, Server, on_sqlite};
use crate::support::{Process, Sandbox};
use fastrand::Rng;
use retoma_testkit::{Postgres, Reply, Upstream, wait_until};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

const RUNS_PER_FAULT: usize = 100;
/// On a slow machine a backlog would otherwise sit through so many kills that the cap on crashes failed it.
const MOST_FAULTS_PER_RUN: usize = 5;
const CALLERS: usize = 4;
const WRITES: [&str; 2] = ["order", "payment"];
const NOTE: &str = "{{ run.dir }}/note.txt";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Freeze,
    FreezePastLease,
    RestartDatabase,
    #[cfg(target_os = "linux")]
    FillDisk,
}

#[test]
fn three_nodes_with_separate_disks_on_postgres() {
    let database = Postgres::start();
    // `verify` waits until the longest freeze is over, so a request that was already on its way has arrived.
    let cluster = Cluster::start(on_sqlite().env("RETOMA_STORE", database.url()), Some(database), 3, "8s");
    cluster.suffer(&[Fault::Kill, Fault::Kill, Fault::Freeze, Fault::FreezePastLease, Fault::RestartDatabase]);
}

#[test]
fn one_node_on_sqlite() {
    Cluster::start(on_sqlite(), None, 1, "3s").suffer(&[Fault::Kill, Fault::Kill, Fault::Kill, Fault::Freeze]);
}

#[test]
#[cfg(target_os = "linux")]
fn one_node_with_a_full_disk() {
    Cluster::start(on_sqlite(), None, 1, "3s").suffer(&[Fault::FillDisk; 3]);
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

fn up_to(millis: u64, rng: &mut Rng) -> Duration {
    Duration::from_millis(rng.u64(..millis))
}

fn runs_of(round: usize) -> Range<usize> {
    round * RUNS_PER_FAULT..(round + 1) * RUNS_PER_FAULT
}

fn entries_of(runs: Range<usize>) -> impl Iterator<Item = String> {
    runs.flat_map(|number| WRITES.map(|name| format!("{name} {number}")))
}

/// An upstream that ignores idempotency keys and counts each write.
struct Books {
    upstream: Upstream,
    counts: Arc<Mutex<BTreeMap<String, usize>>>,
}

impl Books {
    fn open(rng: Rng) -> Self {
        let books = Self { upstream: Upstream::start(), counts: Arc::default() };
        let (written, read, rng) = (books.counts.clone(), books.counts.clone(), Mutex::new(rng));
        books.upstream.handle("/write", move |request| {
            *written.lock().unwrap().entry(request.text()).or_default() += 1;
            Reply::status(200).delay(up_to(100, &mut rng.lock().unwrap()))
        });
        books.upstream.handle("/find", move |request| {
            Reply::json(json!({"found": read.lock().unwrap().contains_key(request.header("entry").unwrap())}))
        });
        books
    }

    fn flow(&self, verify_after: &str, keeps_file: bool) -> String {
        let [first, second] = WRITES.map(|name| {
            let entry = format!("{name} {{{{ input }}}}");
            let find = json!({"http": {"url": self.upstream.url("/find"), "headers": {"entry": entry}}});
            json!({
                "http": {"method": "POST", "url": self.upstream.url("/write"), "body": entry},
                "verify": {"after": verify_after, "steps": [find], "found": "message.body.found"},
                "on_error": {"limit": 10, "interval": "100ms"},
            })
        });
        let (save, load) = (json!({"write": {"path": NOTE, "value": "{{ input }}"}}), json!({"read": NOTE}));
        let steps = match keeps_file {
            true => json!([save, first, {"wait": "20ms"}, load, {"assert": "Number(message.value) == input"}, second]),
            false => json!([first, {"script": "return input"}, {"wait": "20ms"}, second]),
        };
        json!({"steps": steps}).to_string()
    }

    fn entries(&self) -> usize {
        self.counts.lock().unwrap().len()
    }

    fn has_all(&self, runs: Range<usize>) -> bool {
        let counts = self.counts.lock().unwrap();
        entries_of(runs).all(|entry| counts.contains_key(&entry))
    }
}

struct Cluster {
    nodes: Vec<Server>,
    /// The nodes' present addresses, for the callers.
    clients: Arc<Mutex<Vec<Client>>>,
    books: Books,
    database: Option<Postgres>,
    sandbox: Sandbox,
    /// Other threads get forks of it, so that their timing cannot change the faults.
    rng: Rng,
}

impl Cluster {
    fn start(sandbox: Sandbox, database: Option<Postgres>, size: usize, verify_after: &str) -> Self {
        let seed = setting("RETOMA_CHAOS_SEED").unwrap_or(1);
        println!("RETOMA_CHAOS_SEED={seed}");
        let mut rng = Rng::with_seed(seed);
        let books = Books::open(rng.fork());
        sandbox.write("flows/buys.json", books.flow(verify_after, size > 1));
        let nodes: Vec<_> = (0..size).map(|_| start_node(&sandbox)).collect();
        let clients = Arc::new(Mutex::new(nodes.iter().map(|node| Client::clone(node)).collect()));
        Self { nodes, clients, books, database, sandbox, rng }
    }

    /// The short form has each of these once, and the long form draws from them.
    fn suffer(mut self, kinds: &[Fault]) {
        let faults: Vec<_> = match setting("RETOMA_CHAOS_FAULTS") {
            Some(count) => (0..count).map(|_| kinds[self.rng.usize(..kinds.len())]).collect(),
            None => kinds.into(),
        };
        let (started, clients, mut accepted) = (Instant::now(), self.clients.clone(), BTreeSet::new());
        for (round, fault) in faults.iter().enumerate() {
            let (numbers, clients) = (runs_of(round), &*clients);
            let entries = self.books.entries() + 1 + self.rng.usize(..RUNS_PER_FAULT / 2);
            if let Some(old) = round.checked_sub(MOST_FAULTS_PER_RUN) {
                wait_until("old runs have made their writes", || self.books.has_all(runs_of(old)));
            }
            scope(|scope| {
                let callers = (0..CALLERS).map(|caller| {
                    let (own, mut rng) = (numbers.clone().skip(caller).step_by(CALLERS), self.rng.fork());
                    scope.spawn(move || own.map(|number| start_run(clients, number, &mut rng)).collect::<Vec<_>>())
                });
                let callers: Vec<_> = callers.collect();
                wait_until("writes are under way", || self.books.entries() >= entries);
                self.inflict(*fault);
                accepted.extend(callers.into_iter().flat_map(|caller| caller.join().unwrap()));
            });
        }
        assert_eq!(accepted.len(), faults.len() * RUNS_PER_FAULT);
        self.audit(&accepted);
        let mut fault_counts = BTreeMap::<_, usize>::new();
        faults.iter().for_each(|fault| *fault_counts.entry(fault).or_default() += 1);
        let (runs, writes, doubts) =
            (accepted.len(), self.books.entries(), self.books.upstream.calls_to("/find").len());
        println!(
            "{runs} runs, {writes} writes, {doubts} verifications, faults {fault_counts:?}, {:.0?}",
            started.elapsed()
        );
    }

    fn inflict(&mut self, fault: Fault) {
        let victim = self.rng.usize(..self.nodes.len());
        let process = &self.nodes[victim].process;
        match fault {
            Fault::Kill => self.replace(victim),
            Fault::Freeze | Fault::FreezePastLease => {
                process.signal(libc::SIGSTOP);
                sleep(if fault == Fault::Freeze { up_to(1500, &mut self.rng) } else { Duration::from_secs(13) });
                process.signal(libc::SIGCONT);
            }
            Fault::RestartDatabase => self.database.as_mut().unwrap().restart(),
            #[cfg(target_os = "linux")]
            Fault::FillDisk => {
                limit_files(process, 4096);
                self.nodes[victim].post("/api/flows/echo/runs", "").problem(503, "the store cannot be used");
                self.nodes[victim].get("/readyz").problem(503, "the store cannot be used");
                sleep(up_to(500, &mut self.rng));
                if self.rng.usize(..3) == 0 { self.replace(victim) } else { limit_files(process, libc::RLIM_INFINITY) }
            }
        }
    }

    fn replace(&mut self, victim: usize) {
        self.clients.lock().unwrap().remove(victim);
        self.nodes.remove(victim).process.kill();
        self.nodes.push(start_node(&self.sandbox));
        self.clients.lock().unwrap().extend(self.nodes.last().map(|node| Client::clone(node)));
    }

    fn audit(&self, accepted: &BTreeSet<String>) {
        accepted.iter().for_each(|id| drop(self.nodes[0].wait_for(id, "SUCCEEDED")));
        let counts = self.books.counts.lock().unwrap();
        let entries = entries_of(0..accepted.len());
        let wrong: Vec<_> =
            entries.map(|entry| (counts.get(&entry), entry)).filter(|(count, _)| *count != Some(&1)).collect();
        assert!(wrong.is_empty(), "lost or doubled: {wrong:?}");
    }
}

fn start_node(sandbox: &Sandbox) -> Server {
    let mut command = sandbox.command(&SERVE);
    // SAFETY: `signal` may be called between fork and exec. A write past the limit then fails, as on a full disk.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            Ok(())
        })
    };
    Server::start_on_own_disk(command)
}

/// Tries one node after another under one key, as a careful caller would.
fn start_run(clients: &Mutex<Vec<Client>>, number: usize, rng: &mut Rng) -> String {
    let (number, mut id) = (number.to_string(), None);
    wait_until("a run is accepted", || {
        let clients = clients.lock().unwrap().clone();
        let Some(client) = rng.choice(&clients) else { return false };
        let client = client.header("Idempotency-Key", &number).patience(Duration::from_secs(1));
        let answer = client.send("POST", "/api/flows/buys/runs", &number).and_then(Answer::read).ok();
        id = answer.filter(|answer| answer.status != 503).map(|answer| answer.id(202));
        id.is_some()
    });
    id.unwrap()
}

#[cfg(target_os = "linux")]
fn limit_files(process: &Process, bytes: libc::rlim_t) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the new limit outlives the call, and the old one is not asked for.
    assert_eq!(unsafe { libc::prlimit(process.id() as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) }, 0);
}
