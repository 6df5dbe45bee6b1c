//! `retoma test` and `retoma rehearse`.

use crate::args::{Rehearse, Test};
use crate::output::{self, Exit, Problem};
use crate::{check, run, scripts};
use retoma_rehearsal::{GoodPath, test_file_of};
use retoma_runtime::RunRepository;
use serde_json::json;
use std::sync::Arc;

pub async fn test(args: Test) -> Result<Exit, Problem> {
    let report = retoma_rehearsal::test(&args.paths, &scripts()).await?;
    if let Some(path) = args.junit {
        std::fs::write(&path, report.junit()).map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
    }
    output::out(report.render(console::colors_enabled()).trim_end()).ok();
    Ok(if report.passed() { Exit::Success } else { Exit::Failed })
}

pub async fn rehearse(args: Rehearse, store: Option<String>) -> Result<Exit, Problem> {
    let program = check::load(&args.flow, &[])?;
    let mut good = match (args.from, args.test.or_else(|| test_file_of(&args.flow))) {
        (Some(run), _) => {
            let engine = run::engine(RunRepository::open(store.as_deref()).await?).await?;
            engine.repository.get_status(&run).await?;
            let (events, input) = engine.get_unmasked_samples(&run).await?;
            GoodPath::from_history(events, input)
        }
        (None, Some(file)) => GoodPath::from_test_file(&file, args.case.as_deref())?,
        (None, None) => GoodPath::from_history([], json!({})),
    };
    if args.input.is_some() {
        good.scenario.input = run::input(args.input.as_deref())?;
    }
    let rehearsal = retoma_rehearsal::rehearse(Arc::new(program), good, &scripts()).await?;
    if let Some(row) = args.save {
        return output::out(rehearsal.row_as_test(row)?.trim_end()).map(|()| Exit::Success);
    }
    output::out(if args.json { json!(rehearsal).to_string() } else { rehearsal.render() }.trim_end()).ok();
    Ok(if rehearsal.is_sound() { Exit::Success } else { Exit::Failed })
}
