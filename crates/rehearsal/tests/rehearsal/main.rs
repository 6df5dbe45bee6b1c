//! Scripts really run in these tests: this binary is their worker.

/// Lists a module's tests. One that is left out shows up as dead code.
macro_rules! trials {
    ($($name:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            vec![$(crate::support::trial(concat!(module_path!(), "::", stringify!($name)), $name)),*]
        }
    };
}

mod costs;
mod crashes;
mod mistakes;
mod pages;
mod random_flow;
mod receiver;
mod rehearsing;
mod rules;
mod sagas;
mod support;
mod test_files;

use libtest_mimic::Arguments;

fn main() {
    retoma_script::serve_if_worker();
    let trials = [
        costs::trials(),
        crashes::trials(),
        mistakes::trials(),
        pages::trials(),
        receiver::trials(),
        rehearsing::trials(),
        rules::trials(),
        sagas::trials(),
        test_files::trials(),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}
