use libtest_mimic::Trial;
use retoma_flow::{Compiled, Program, Source};
use retoma_script::Scripts;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

/// Runs a test with workers of its own, since a worker belongs to the runtime that started it.
pub fn with_scripts<T>(test: impl AsyncFnOnce(&Scripts) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { test(&Scripts::new(std::env::current_exe().unwrap())).await })
}

pub fn trial(path: &str, test: impl AsyncFnOnce(&Scripts) + Send + 'static) -> Trial {
    Trial::test(path.trim_start_matches("rehearsal::"), move || {
        with_scripts(test);
        Ok(())
    })
}

/// Compiles a flow. Whatever it calls is `called`.
pub fn compile(flow: &str, called: &str) -> Compiled {
    let load = |path: &Path| Ok(Source { path: path.into(), text: called.into() });
    retoma_host::compile_with(Source { path: "/flows/flow.yaml".into(), text: flow.into() }, &load)
}

pub fn program(flow: &str) -> Arc<Program> {
    let compiled = compile(flow, "");
    assert!(!compiled.has_errors(), "{:#?}", compiled.diagnostics);
    Arc::new(compiled.program)
}

pub struct Directory(TempDir);

impl Directory {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().into()
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// How many random flows a property is tried on. `RETOMA_TEST_SEEDS` asks for more.
pub fn get_seed_count() -> u64 {
    std::env::var("RETOMA_TEST_SEEDS").map_or(300, |seeds| seeds.parse().unwrap())
}
