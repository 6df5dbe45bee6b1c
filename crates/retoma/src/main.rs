//! The `retoma` command.

mod answer;
mod args;
mod check;
mod debug;
mod deploy;
mod history;
mod ledger;
mod maintenance;
mod output;
mod people;
mod prompt;
mod record;
mod rehearse;
mod run;
mod secret;
mod serve;
mod summary;
mod terminal;

use args::{Args, Command};
use clap::{CommandFactory, Parser};
use output::{Exit, Problem};
use retoma_model::limits;
use retoma_runtime::RunRepository;
use retoma_script::Scripts;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Deeply nested flows and data are walked by recursion.
const STACK_SIZE: usize = 16 << 20;

/// The usual soft limit of 1,024 is less than a concurrent loop or a full node needs.
const MAX_OPEN_FILES: u64 = 65_536;

fn main() -> ExitCode {
    retoma_script::serve_if_worker();
    retoma_steps::serve_if_helper();
    let args = Args::parse();
    rlimit::increase_nofile_limit(MAX_OPEN_FILES).ok();
    let mut builder = match args.command {
        Command::Serve(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().thread_stack_size(STACK_SIZE).build().map_err(Problem::from);
    let exit = runtime.and_then(|runtime| {
        let exit = runtime.block_on(dispatch(args));
        // A cancelled step may have left a thread that is still reading a file.
        runtime.shutdown_background();
        exit
    });
    ExitCode::from(exit.unwrap_or_else(Problem::report) as u8)
}

async fn dispatch(Args { command, store, env }: Args) -> Result<Exit, Problem> {
    check_limits()?;
    env.iter().filter(|choice| !choice.is_empty()).for_each(|choice| retoma_host::select_environment(choice));
    let repository = || RunRepository::open(store.as_deref());
    let for_maintenance = || RunRepository::open_for_maintenance(store.as_deref());
    match command {
        Command::Run(args) => run::run(args, store).await,
        Command::Resume(args) => run::resume(args, store).await,
        Command::Discard(args) => run::discard(args, store).await,
        Command::Items(args) => ledger::list_items(args, run::engine(repository().await?).await?).await,
        Command::Writes(args) => ledger::list_writes(args, run::engine(repository().await?).await?).await,
        Command::Cancel { run, force } => run::cancel(&run, force, repository().await?).await,
        Command::Signal(args) => answer::send_signal(args, run::engine(repository().await?).await?).await,
        Command::Answer(args) => answer::answer_question(args, run::engine(repository().await?).await?).await,
        Command::Record(args) => record::record(args).await,
        Command::Check(args) => check::check(&args),
        Command::Test(args) => rehearse::test(args).await,
        Command::Rehearse(args) => rehearse::rehearse(args, store).await,
        Command::Runs(args) => history::runs(&args, &for_maintenance().await?).await,
        Command::Show { run, json } => history::show(&run, json, &for_maintenance().await?).await,
        Command::Evidence { run, out } => history::evidence(&run, &out, &repository().await?).await,
        Command::Prune { older_than } => history::prune(older_than, &for_maintenance().await?).await,
        Command::Secret(action) => secret::secret(action, repository().await?).await,
        Command::Serve(args) => serve::serve(args, repository().await?).await,
        Command::Deploy(args) => deploy::deploy(args, repository().await?).await,
        Command::Deployment(action) => deploy::manage_deployments(action, repository().await?).await,
        Command::User(action) => people::manage_users(action, &repository().await?).await,
        Command::Token(action) => people::manage_tokens(action, &repository().await?).await,
        Command::Audit(args) => people::list_audit(&args, &for_maintenance().await?).await,
        Command::Backup { file } => maintenance::back_up(&file, repository().await?).await,
        Command::Restore { file, latest } => maintenance::restore(&file, latest, &repository().await?).await,
        Command::Key(args::Key::Rotate) => maintenance::rotate_key(&repository().await?).await,
        Command::Schema => output::out(format_args!("{:#}", retoma_host::language().schema)).map(|()| Exit::Success),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "retoma", &mut script);
            output::out(String::from_utf8_lossy(&script)).map(|()| Exit::Success)
        }
    }
}

fn check_limits() -> Result<(), String> {
    let all = [
        &limits::FLOW_SIZE,
        &limits::FLOW_NODES,
        &limits::NESTING,
        &limits::BODY_SIZE,
        &limits::SCRIPT_MEMORY,
        &retoma_script::SOURCE_SIZE,
        &retoma_steps::FILE_SIZE,
        &retoma_steps::ROW_SIZE,
        &retoma_steps::TABLE_SIZE,
        &retoma_steps::ARCHIVE_SIZE,
        &retoma_steps::ARCHIVE_ENTRIES,
        &retoma_runtime::MAX_PAGES,
        &retoma_runtime::MAX_RUNS,
        &retoma_runtime::MAX_QUEUED,
        &retoma_runtime::MAX_SIGNAL_SIZE,
        &retoma_runtime::RUN_FILES_SIZE,
        &retoma_runtime::DEPLOYMENT_SIZE,
    ];
    all.into_iter().try_for_each(limits::Limit::check_setting)
}

fn scripts() -> Scripts {
    Scripts::new(retoma_steps::get_own_executable())
}
