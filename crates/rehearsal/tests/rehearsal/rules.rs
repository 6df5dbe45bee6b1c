//! The rules of the language, as the test files in `tests/rules`. Each test also runs with a crash at every commit.

use crate::support::with_scripts;
use libtest_mimic::Trial;
use retoma_rehearsal::{Problem, Saving, TestFile};
use std::path::Path;
use std::sync::Arc;

pub fn trials() -> Vec<Trial> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rules");
    let mut paths: Vec<_> = directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().flat_map(|path| trials_of(path)).collect()
}

fn trials_of(path: &Path) -> Vec<Trial> {
    let topic = path.file_prefix().unwrap().display();
    let file = match TestFile::read(path).unwrap() {
        Ok(file) => Arc::new(file),
        Err(problems) => {
            return vec![Trial::test(format!("rules::{topic}"), move || {
                Err(Problem::render_all(&problems, false).into())
            })];
        }
    };
    let trial = |(number, name)| {
        let file = file.clone();
        Trial::test(format!("rules::{topic}::{name}"), move || {
            with_scripts(async |scripts| {
                for saving in [Saving::WhenNeeded, Saving::CrashingEverywhere] {
                    let problems = file.run(number, scripts, saving).await.problems;
                    if !problems.is_empty() {
                        return Err(format!("{saving:?}\n{}", Problem::render_all(&problems, false)).into());
                    }
                }
                Ok(())
            })
        })
    };
    file.names().into_iter().enumerate().map(trial).collect()
}
