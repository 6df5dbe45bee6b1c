//! Compiles flow files.

use retoma_flow::{Compiled, JsSyntax, Language, Source};
use retoma_script::Syntax;
use std::cell::LazyCell;
use std::path::{Component, Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

static ENVIRONMENT: OnceLock<String> = OnceLock::new();

pub fn language() -> &'static Language {
    static LANGUAGE: LazyLock<Language> = LazyLock::new(|| {
        Language::new(retoma_steps::catalog(), retoma_steps::rows_kind(), retoma_steps::list_watch_kinds())
    });
    &LANGUAGE
}

/// Reads and compiles a flow, with its warnings. `given` names the variables that come from outside the file.
pub fn load(path: &Path, given: &[&str]) -> Result<Compiled, String> {
    Ok(compile(Source::read(path)?, given))
}

/// Compiles a flow, with its warnings. The flows that it calls are read from their files.
pub fn compile(source: Source, given: &[&str]) -> Compiled {
    let mut compiled = compile_with(source, &Source::read);
    retoma_flow::lint::add_warnings(&mut compiled, given);
    compiled
}

/// Compiles the [inputs](retoma_flow::Program::list_inputs) that a run started with, whatever has become of their files.
pub fn recompile(inputs: &[Source]) -> Option<Compiled> {
    let kept = |path: &Path| {
        let found = inputs.iter().find(|source| {
            source.path == without_dots(path) || path.canonicalize().is_ok_and(|real| real == source.path)
        });
        found.cloned().ok_or_else(|| format!("{} was not stored with the run", path.display()))
    };
    let environment = inputs.iter().skip(1).find(|source| source.path.as_os_str().is_empty());
    Some(compile_in(inputs.first()?.clone(), environment.cloned().map(Ok), &kept))
}

/// Compiles a flow without warnings. `load` fetches the flows that it calls.
pub fn compile_with(source: Source, load: &dyn Fn(&Path) -> Result<Source, String>) -> Compiled {
    let environment = locate_environment(&source).map(|path| Source::read(&path));
    compile_in(source, environment, load)
}

fn compile_in(
    source: Source,
    environment: Option<Result<Source, String>>,
    load: &dyn Fn(&Path) -> Result<Source, String>,
) -> Compiled {
    retoma_flow::compile(source, environment, language(), &QuickJs(LazyCell::new(Syntax::new)), load)
}

/// Chooses the environment for all that this process compiles: a file, or a name.
pub fn select_environment(choice: &str) {
    ENVIRONMENT.get_or_init(|| choice.into());
}

/// A name stands for `environments/NAME.yaml` beside the flow, or in the nearest directory above it that has one.
pub fn locate_environment(flow: &Source) -> Option<PathBuf> {
    let choice = ENVIRONMENT.get()?;
    if choice.contains('/') || [".yaml", ".yml", ".json"].iter().any(|extension| choice.ends_with(extension)) {
        return Some(choice.into());
    }
    let mut paths =
        flow.get_directory().ancestors().map(|directory| directory.join(format!("environments/{choice}.yaml")));
    paths.clone().find(|path| path.exists()).or_else(|| paths.next())
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        if part != Component::ParentDir || !plain.pop() {
            plain.push(part);
        }
        plain
    })
}

/// Starts the engine only for a flow that has JavaScript.
struct QuickJs(LazyCell<Syntax>);

impl JsSyntax for QuickJs {
    fn script(&self, source: &str) -> Result<(), (String, u32)> {
        self.0.check_script(source).map_err(|error| (error.text, error.line))
    }

    fn expression(&self, source: &str) -> Result<(), (String, u32)> {
        self.0.check_expression(source).map_err(|error| (error.text, error.line))
    }
}
