//! Every test runs real workers: this binary is their executable.

/// Lists a module's tests. One that is left out shows up as dead code.
macro_rules! trials {
    ($($name:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            vec![$(crate::trial(concat!(module_path!(), "::", stringify!($name)), $name)),*]
        }
    };
}

mod expressions;
mod hot;
mod library;
mod limits;
mod lists;
mod processes;
mod scripts;
mod support;
mod syntax;

use libtest_mimic::{Arguments, Trial};

fn main() {
    retoma_script::serve_if_worker();
    processes::act_as_engine_if_asked();
    let trials = [
        expressions::trials(),
        hot::trials(),
        library::trials(),
        limits::trials(),
        lists::trials(),
        processes::trials(),
        scripts::trials(),
        syntax::trials(),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}

fn trial<F: Future<Output = ()> + 'static>(path: &str, test: fn() -> F) -> Trial {
    Trial::test(path.trim_start_matches("script::"), move || {
        support::block_on(test());
        Ok(())
    })
}
