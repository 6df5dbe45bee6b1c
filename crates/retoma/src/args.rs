//! The command line.

use clap::{Parser, Subcommand};
use retoma_machine::{ItemStatus, Status, WriteStatus};
use retoma_model::{Millis, Role, duration};
use std::path::PathBuf;

/// Runs integration and browser flows, and handles their failures.
#[derive(Parser)]
#[command(name = "retoma", version)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    /// The store: a directory or a postgres:// URL [default: `retoma` in your data directory]
    #[arg(long, global = true, env = "RETOMA_STORE", hide_env_values = true)]
    pub store: Option<String>,
    /// The environment file with variables, alerts and gates for flows, or NAME for environments/NAME.yaml
    #[arg(long, global = true, env = "RETOMA_ENV", value_name = "FILE")]
    pub env: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check and run a flow
    Run(Run),
    /// Continue a run that was interrupted, failed, or has items set aside
    Resume(Resume),
    /// List the batch items of a run, and the causes of their failures
    Items(Items),
    /// List the writes of a run, with their requests, send counts and outcomes
    Writes(Writes),
    /// Close batch items without running them again
    Discard(Discard),
    /// Send a signal to a run, which keeps it until a step waits for it
    Signal(Signal),
    /// Answer a run's question, or list the open questions
    Answer(Answer),
    /// Cancel a run, whichever process is executing it
    Cancel {
        /// The run's id
        run: String,
        /// Skip the `finally` and `compensate` steps
        #[arg(long)]
        force: bool,
    },
    /// Open a browser and record your actions as a flow
    Record(Record),
    /// Find errors and likely mistakes in flows without running them
    Check(Check),
    /// Run flow tests against mocked systems, in virtual time
    Test(Test),
    /// Simulate failures at each step of a flow, in virtual time, and report the outcomes
    Rehearse(Rehearse),
    /// List runs, newest first
    Runs(Runs),
    /// Show a run's result and its history
    Show {
        /// The run's id
        run: String,
        /// Print one JSON object, with the history under `events`
        #[arg(long)]
        json: bool,
    },
    /// Write one PDF for each evidence record of a run
    Evidence {
        /// The run's id
        run: String,
        /// The output directory
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Delete ended runs, with their history, evidence and directory
    Prune {
        /// Delete only runs that ended longer ago than this, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
        older_than: Millis,
    },
    /// Serve the API, the triggers and the console for a directory of flows
    Serve(Serve),
    /// Manage the encrypted secrets in the store
    #[command(subcommand)]
    Secret(Secret),
    /// Check a directory of flows and deploy it to all nodes
    Deploy(Deploy),
    /// List, export and roll back deployments
    #[command(subcommand)]
    Deployment(Deployment),
    /// Manage the users of the console
    #[command(subcommand)]
    User(User),
    /// Manage API tokens
    #[command(subcommand)]
    Token(Token),
    /// List the entries of the audit log, newest first
    Audit(Audit),
    /// Back up the store and the files of its runs to one file; servers can keep running
    Backup { file: PathBuf },
    /// Restore a backup into an empty store, and mark its unfinished runs as FAILED
    Restore {
        /// The backup file
        file: PathBuf,
        /// Declare that nothing has run since the backup, as in a move to another store, so unfinished runs continue
        #[arg(long)]
        latest: bool,
    },
    /// Manage the key that encrypts the store
    #[command(subcommand)]
    Key(Key),
    /// Print the JSON Schema of flow files
    Schema,
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub struct Run {
    /// The flow file
    pub flow: PathBuf,
    /// The run's input, as JSON or @FILE [default: {}]
    #[arg(long, allow_hyphen_values = true)]
    pub input: Option<String>,
    /// Run only this item of the outermost loops, given by its key, its index if it has no key, or "row N"
    #[arg(long)]
    pub item: Option<String>,
    /// Pause at each error with the page open, and read debugger commands from standard input
    #[arg(long)]
    pub debug: bool,
    /// Also pause before the step with this id
    #[arg(long = "break", value_name = "STEP", requires = "debug")]
    pub breakpoints: Vec<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Args)]
pub struct Record {
    /// The URL to open first
    pub url: String,
    /// The flow file to create [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// The settings of the flow's `browser` section, such as `tls`, as a JSON object or @FILE
    #[arg(long, value_name = "JSON")]
    pub browser: Option<String>,
}

#[derive(clap::Args)]
pub struct Resume {
    /// The run's id
    pub run: String,
    /// Continue after the failed step, or after a write in doubt that did take effect, without running it again
    #[arg(long, group = "verdict")]
    pub skip: bool,
    /// Resend a write in doubt that did not take effect
    #[arg(long, group = "verdict")]
    pub repeat: bool,
    /// With --skip, the output to use for the step, as JSON or @FILE, such as {"body": {"id": 7}}
    #[arg(long, value_name = "JSON", requires = "skip", allow_hyphen_values = true)]
    pub output: Option<String>,
    /// Apply --skip or --repeat to all writes in doubt
    #[arg(long, requires = "verdict")]
    pub all: bool,
    /// Retry only these items, each given by its key, its index or "row N"
    #[arg(long, value_name = "ITEM", num_args = 1..)]
    pub item: Vec<String>,
    /// Apply --skip or --repeat only to these writes, given by the ids that `retoma writes` shows
    #[arg(long, value_name = "ID", num_args = 1.., requires = "verdict")]
    pub write: Vec<String>,
    /// Read corrected rows from this file, matched to items by key
    #[arg(long, value_name = "FILE")]
    pub items: Option<PathBuf>,
    /// Retry items with their original data, even though their rows have changed in the source
    #[arg(long, conflicts_with = "items")]
    pub keep_items: bool,
    /// Compensate the run's open sagas instead of continuing them
    #[arg(long)]
    pub undo: bool,
    /// After a restore, declare that none of the remaining writes was sent, and send them without asking
    #[arg(long)]
    pub send_rest: bool,
    /// Continue with this corrected flow, which must have the same tree of steps but may add `verify`
    #[arg(long, value_name = "FILE")]
    pub flow: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Args)]
pub struct Signal {
    /// The run's id
    pub run: String,
    /// The signal's name
    pub name: String,
    /// The signal's value, as JSON or @FILE [default: {}]
    #[arg(allow_negative_numbers = true)]
    pub value: Option<String>,
    /// The batch item that receives the signal, given by its key, or its index if it has no key
    #[arg(long)]
    pub item: Option<String>,
    /// An idempotency key: a second signal with the same name and key is ignored
    #[arg(long)]
    pub key: Option<String>,
}

#[derive(clap::Args)]
pub struct Answer {
    /// The run's id [default: list the open questions of all runs]
    pub run: Option<String>,
    /// The question's number [default: the run's only open question]
    pub question: Option<u32>,
    /// Approve the question
    #[arg(long, group = "answer", requires = "run")]
    pub approve: bool,
    /// Reject the question
    #[arg(long, group = "answer", requires = "run", conflicts_with = "fields")]
    pub reject: bool,
    /// Approve the question with this value for one of its fields (repeatable)
    #[arg(long = "field", value_name = "NAME=TEXT", requires = "run")]
    pub fields: Vec<String>,
    /// A comment to store with the answer
    #[arg(long, value_name = "TEXT", requires = "run")]
    pub comment: Option<String>,
}

#[derive(clap::Args)]
pub struct Items {
    /// The run's id
    pub run: String,
    /// List only items with this status
    #[arg(long, value_parser = parse_item_status)]
    pub status: Option<ItemStatus>,
    /// Print a JSON list
    #[arg(long)]
    pub json: bool,
    /// Export the items to an XLSX or CSV file, with their source columns, status and reason
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Writes {
    /// The run's id
    pub run: String,
    /// List only writes with this outcome
    #[arg(long, value_parser = parse_write_status)]
    pub outcome: Option<WriteStatus>,
    /// Print a JSON list
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Discard {
    /// The run's id
    pub run: String,
    /// The items to discard, each given by its key, its index or "row N"
    #[arg(long, value_name = "ITEM", num_args = 1.., required = true)]
    pub item: Vec<String>,
    /// Let later runs send these items' keys, even if one of their writes took effect or is in doubt
    #[arg(long)]
    pub release: bool,
    /// Print the run's result as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Default, clap::Args)]
pub struct Common {
    /// Set a variable to a string, or to any JSON value with NAME:=JSON (repeatable)
    #[arg(long = "var", value_name = "NAME=TEXT")]
    pub vars: Vec<String>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Show the browser window
    #[arg(long)]
    pub headed: bool,
}

#[derive(clap::Args)]
pub struct Check {
    /// The flow files to check
    #[arg(required = true)]
    pub flows: Vec<PathBuf>,
    /// Print the errors and warnings as a JSON list
    #[arg(long)]
    pub json: bool,
    /// Exit with code 2 if there are warnings, as for errors
    #[arg(long)]
    pub deny_warnings: bool,
}

#[derive(clap::Args)]
pub struct Test {
    /// Test files, or directories to search for test files
    #[arg(default_value = ".")]
    pub paths: Vec<PathBuf>,
    /// Also write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Rehearse {
    /// The flow file
    pub flow: PathBuf,
    /// The test file with the good path, the successful run to inject faults into [default: the flow's test file]
    #[arg(long, value_name = "FILE")]
    pub test: Option<PathBuf>,
    /// The name of the test to use as the good path [default: the first that succeeds]
    #[arg(long, value_name = "NAME")]
    pub case: Option<String>,
    /// Use this past run as the good path
    #[arg(long, value_name = "RUN", conflicts_with_all = ["test", "case", "save"])]
    pub from: Option<String>,
    /// Override the good path's input, as JSON or @FILE
    #[arg(long, allow_hyphen_values = true)]
    pub input: Option<String>,
    /// Print this row of the results table as a test file
    #[arg(long, value_name = "ROW")]
    pub save: Option<usize>,
    /// Print the results table as JSON
    #[arg(long, conflicts_with = "save")]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Runs {
    /// List only runs of this flow
    #[arg(long)]
    pub flow: Option<String>,
    /// List only runs with this status
    #[arg(long, value_parser = status)]
    pub status: Option<Status>,
    /// List only runs with this label, given as VALUE or NAME=VALUE
    #[arg(long)]
    pub label: Option<String>,
    /// List only runs that have an item with this key
    #[arg(long)]
    pub key: Option<String>,
    /// List only runs started on or after this date or timestamp
    #[arg(long, value_name = "DATE")]
    pub since: Option<String>,
    /// List only runs started on or before this date, or before this timestamp
    #[arg(long, value_name = "DATE")]
    pub until: Option<String>,
    /// The maximum number to list, or 0 for all [default: 50, or all with --json]
    #[arg(long)]
    pub limit: Option<u64>,
    /// Print a JSON list
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Serve {
    /// The directory of flows [default: the flows that are deployed to the store]
    pub dir: Option<PathBuf>,
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8420")]
    pub listen: String,
    /// Delete runs that ended longer ago than this [default: keep all]
    #[arg(long, value_name = "DURATION", env = "RETOMA_RETAIN", value_parser = duration::parse)]
    pub retain: Option<Millis>,
    /// Show the browser window
    #[arg(long)]
    pub headed: bool,
}

#[derive(Subcommand)]
pub enum Secret {
    /// Store a secret, read from standard input
    Set { name: String },
    /// List the names of the stored secrets
    List,
    /// Remove a secret
    #[command(alias = "rm")]
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct Deploy {
    /// The directory of flows
    pub dir: PathBuf,
    /// A description of the deployment, such as a commit id
    #[arg(long, short, default_value = "")]
    pub message: String,
    /// Overwrite files that were edited in the console since the last deployment
    #[arg(long)]
    pub force: bool,
}

#[derive(Subcommand)]
pub enum Deployment {
    /// List the latest deployments, with their authors and changes
    List {
        /// The maximum number to list
        #[arg(long, default_value_t = 20)]
        limit: usize,
        /// Print a JSON list
        #[arg(long)]
        json: bool,
    },
    /// Write a deployment's files to a directory
    Export {
        /// The output directory
        dir: PathBuf,
        /// The deployment's number [default: the latest]
        number: Option<u64>,
    },
    /// Deploy the files of an earlier deployment again
    Rollback { number: u64 },
}

#[derive(clap::Args)]
pub struct Grant {
    /// The name of the user or token
    pub name: String,
    /// The role: viewer, operator, editor or admin
    #[arg(long)]
    pub role: Role,
    /// Limit the role to this flow (repeatable)
    #[arg(long = "flow", value_name = "FLOW")]
    pub flows: Vec<String>,
}

#[derive(Subcommand)]
pub enum User {
    /// Add a user, with a password read from standard input
    Add(Grant),
    /// Replace a user's role and flows
    Set(Grant),
    /// Set a user's password from standard input, and end their sessions
    Password { name: String },
    /// List the users
    List {
        /// Print a JSON list
        #[arg(long)]
        json: bool,
    },
    /// Remove a user, and end their sessions
    #[command(alias = "rm")]
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum Token {
    /// Create a token and print it; it cannot be shown again
    Create(Grant),
    /// List the tokens' names and roles
    List {
        /// Print a JSON list
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token on every node
    Revoke { name: String },
}

#[derive(clap::Args)]
pub struct Audit {
    /// List only actions by this user or token
    #[arg(long)]
    pub actor: Option<String>,
    /// List only this action, such as run.resume
    #[arg(long)]
    pub action: Option<String>,
    /// List only actions on this flow
    #[arg(long)]
    pub flow: Option<String>,
    /// List only actions on this run
    #[arg(long)]
    pub run: Option<String>,
    /// The maximum number to list, or 0 for all [default: 50, or all with --json]
    #[arg(long)]
    pub limit: Option<u64>,
    /// Print a JSON list
    #[arg(long)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Key {
    /// Re-encrypt the store with RETOMA_NEW_KEY, or with a new key that is saved in the key file
    Rotate,
}

fn status(text: &str) -> Result<Status, String> {
    Status::parse(text).ok_or_else(|| format!("the statuses are {}", Status::ALL.map(Status::as_str).join(", ")))
}

fn parse_item_status(text: &str) -> Result<ItemStatus, String> {
    ItemStatus::parse(text)
        .ok_or_else(|| format!("the statuses are {}", ItemStatus::ALL.map(ItemStatus::as_str).join(", ")))
}

fn parse_write_status(text: &str) -> Result<WriteStatus, String> {
    let status =
        WriteStatus::ALL.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(&text.replace('-', "_")));
    status.ok_or_else(|| format!("the outcomes are {}", WriteStatus::ALL.map(WriteStatus::as_str).join(", ")))
}
