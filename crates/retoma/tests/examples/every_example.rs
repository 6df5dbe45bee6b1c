use crate::support::Sandbox;
use crate::{example, text_of};
use std::fs::read_dir;
use std::path::PathBuf;

/// The flows that a person runs. Those that are only called lie a directory deeper.
fn flows() -> Vec<PathBuf> {
    let directories = read_dir(example("")).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let files = directories.flat_map(|directory| read_dir(directory).unwrap()).map(|entry| entry.unwrap().path());
    let is_flow = |name: &str| name.ends_with(".yaml") && !name.ends_with(".test.yaml");
    let flows = Vec::from_iter(files.filter(|file| is_flow(file.to_str().unwrap())));
    assert!(!flows.is_empty());
    flows
}

#[test]
fn raises_no_warning() {
    for flow in flows() {
        Sandbox::new().retoma(&["check", "--deny-warnings", flow.to_str().unwrap()]).expect(0, &[]);
    }
}

#[test]
fn has_tests_that_pass() {
    for flow in flows() {
        assert!(flow.with_extension("test.yaml").exists(), "{} has no tests", flow.display());
    }
    Sandbox::new().retoma(&["test", &example("")]).expect(0, &[]);
}

#[test]
fn doubles_no_write_in_a_rehearsal() {
    for flow in flows() {
        Sandbox::new().retoma(&["rehearse", flow.to_str().unwrap()]).expect(0, &[]);
    }
}

#[test]
fn is_listed_in_the_readme() {
    let readme = text_of(example("README.md"));
    for flow in flows() {
        let link = format!("({})", flow.strip_prefix(example("")).unwrap().display());
        assert!(readme.contains(&link), "{link} is missing");
    }
}
