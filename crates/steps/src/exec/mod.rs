//! The `exec` step.

mod process;
mod program;
mod supervisor;

pub use process::wait_for_processes;
pub use supervisor::supervise;

use crate::Call;
use crate::config::{self, FilePath, Many, Pairs, Text, output, text_of};
use crate::files::text;
use base64::prelude::*;
use retoma_model::{Effect, ErrorKind, Failure, WorkKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use supervisor::{Exit, Job};

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "ash"];

/// Runs a program without a shell. The output is `{success, code, stdout, stderr}`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    /// The program and its arguments, one per element. A program name without `/` is looked up in `PATH`.
    #[schemars(length(min = 1), extend("format" = "argument"))]
    command: Vec<Text>,
    /// The standard input: a string, or any other value as JSON. Default: empty.
    stdin: Option<Value>,
    /// The environment variables. The program inherits only `PATH`.
    #[serde(default)]
    env: Pairs<Text>,
    /// The working directory. Default: the directory of the flow file.
    cwd: Option<FilePath>,
    /// The format of `stdout`: `text` (the default), or `base64` for binary output.
    output: Option<OutputFormat>,
    /// Exit codes other than 0 that count as success.
    #[serde(default)]
    #[schemars(with = "Option<Vec<u8>>")]
    accept: Many<i32>,
    /// Exit codes that mean that the program failed without changing anything, so the write is not in doubt.
    #[serde(default)]
    #[schemars(with = "Option<Vec<u8>>")]
    rejected: Many<i32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputFormat {
    Text,
    Base64,
}

pub fn kind() -> WorkKind {
    WorkKind {
        check,
        effect: |_| Effect::Write,
        content: &["command", "stdin", "cwd"],
        select_input_data: |config| {
            let arguments = config["command"].as_array().into_iter().flatten().skip(1);
            let is_data =
                |argument: &&Value| !argument.as_str().is_some_and(|text| text.starts_with('-') && !text.contains('='));
            arguments.filter(is_data).chain(WorkKind::select_fields(config, &["stdin", "env"])).collect()
        },
        select_output_data: |output| WorkKind::select_fields(output, &["stdout", "stderr"]),
        describe: |config| format!("exec {}", text_of(&config["command"][0]).unwrap_or_default()),
        simulate: |_, reply| {
            let stdout = if reply.value.is_null() { "".into() } else { reply.value.clone() };
            output([("code", 0.into()), ("stdout", stdout), ("stderr", "".into())])
        },
        error_kind: ErrorKind::Exec,
        starts_processes: true,
        portuguese_name: "programa",
        portuguese: include_str!("portuguese.txt"),
        ..config::kind::<Exec>("exec")
    }
}

/// No escaping makes data safe in the script of a shell.
fn check(config: &Value) -> Result<(), String> {
    let words: Vec<_> = config["command"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let is_shell = |word: &&str| SHELLS.contains(&word.rsplit('/').next().unwrap_or_default());
    let mut after_shell = words.iter().copied().skip_while(|word| !is_shell(word));
    let script = after_shell.find(|word| word.starts_with('-') && !word.starts_with("--") && word.contains('c'));
    match script.and_then(|_| after_shell.next()).is_some_and(has_placeholder) {
        true => Err("a placeholder in the script of a shell could run as a command; \
                     pass it as an argument, as in `[sh, -c, 'echo \"$1\"', sh, \"{item.name}\"]`, or in `env`"
            .into()),
        false => Ok(()),
    }
}

fn has_placeholder(script: &str) -> bool {
    script.match_indices('{').any(|(index, _)| {
        let inside = script[index + 1..].split('}').next().unwrap_or_default();
        let name = inside.split(['.', '[']).next().unwrap_or_default();
        let is_name =
            name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        inside.starts_with('{') || is_name && !script[..index].ends_with('$')
    })
}

pub async fn perform(config: Exec, call: &Call<'_>) -> Result<Value, Failure> {
    let mut words = config.command.into_iter().map(|word| word.0);
    let name = words.next().ok_or_else(|| Failure::expression("`exec.command` is empty"))?;
    let refuse = |cause| Failure::new(ErrorKind::Exec, format!("cannot run `{name}`: {cause}")).permanent();
    let path = std::env::var("PATH").ok().map(|path| ("PATH".into(), path));
    let mut job = Job {
        program: program::locate(&name, call.directory).map_err(refuse)?,
        arguments: words.collect(),
        environment: path.into_iter().chain(config.env.0.into_iter().map(|(name, value)| (name, value.0))).collect(),
        directory: call.directory.into(),
    };
    job.directory.extend(config.cwd.as_deref());
    if !job.directory.is_dir() {
        return Err(refuse(format!("`cwd`, {}, is not a directory", job.directory.display())));
    }
    if let Some(allowed) = &call.services.allowed_programs {
        program::check_allowed(&job, allowed).map_err(refuse)?;
    }
    let stdin = config.stdin.map(|value| text_of(&value).map_or_else(|| value.to_string(), String::from));
    let ended = process::run(&name, &job, stdin.unwrap_or_default().as_bytes(), call).await?;

    let stderr = text::decode(&ended.stderr, None).unwrap_or_else(|_| String::from_utf8_lossy(&ended.stderr).into());
    let stdout = match (config.output, text::identify_binary(&ended.stdout)) {
        (Some(OutputFormat::Base64), _) => Ok(BASE64_STANDARD.encode(&ended.stdout)),
        (_, Some(format)) => Err(format!("it is {format}")),
        (_, None) => text::decode(&ended.stdout, None),
    };
    let (summary, code) = match ended.exit {
        Exit::NotStarted(cause) => return Err(refuse(cause)),
        Exit::Code(code) if code == 0 || config.accept.0.contains(&code) => {
            let stdout = stdout.map_err(|cause| {
                let text = format!("`{name}` has passed, but its stdout is not text ({cause}); say `output: base64`");
                Failure::new(ErrorKind::Exec, text).permanent().maybe_done()
            })?;
            return Ok(output([("code", code.into()), ("stdout", stdout.into()), ("stderr", stderr.into())]));
        }
        Exit::Code(code) => (format!("exited with code {code}"), code),
        Exit::Signal(signal) => (format!("was ended by signal {signal}"), 128 + signal),
    };
    let last_line = stderr.lines().rfind(|line| !line.trim().is_empty()).map(Value::from);
    let reason = last_line.and_then(|line| retoma_model::get_server_reason(&line, 300));
    Err(Failure {
        code: code.into(),
        body: json!({"stdout": stdout.ok(), "stderr": stderr}),
        maybe_done: !config.rejected.0.contains(&code),
        ..Failure::new(
            ErrorKind::Exec,
            format!("`{name}` {summary}{}", reason.map(|reason| format!(": {reason}")).unwrap_or_default()),
        )
    })
}
