//! What must hold between a `compensate` and the steps around it.

use crate::{Diagnostic, Kind, Lane, Place, Program};

pub fn check_compensations(program: &Program, problems: &mut Vec<Diagnostic>) {
    for block in program.steps.iter().filter(|step| step.is_writing_block()) {
        let inside = &program.steps[program.get_lane_range(block, Lane::Body)];
        let text = "a `saga` cannot be inside a block with `effect: write`, which counts as one write";
        let sagas = inside.iter().filter(|step| matches!(step.kind, Kind::Saga));
        problems.extend(sagas.map(|saga| Diagnostic::error(saga.head, text)));
    }
    for (id, step) in program.steps.iter().enumerate().filter(|(_, step)| step.compensation.is_some()) {
        let around = program.places_around(id);
        let owners = around.iter().rev().map_while(|place| match *place {
            Place::In(owner, lane) if !matches!(lane, Lane::Verify | Lane::Compensate) => Some(&program.steps[owner]),
            _ => None,
        });
        let owners: Vec<_> = owners.collect();
        let Some(outermost) = owners.iter().rposition(|owner| matches!(owner.kind, Kind::Saga)) else {
            let problem = Diagnostic::error(step.head, "this step has `compensate`, but is not inside a `saga`");
            problems.push(problem.help("put it in `saga: [steps]`, also in a called flow or a detour".to_owned()));
            continue;
        };
        // Its keys would stay delivered after their writes were undone.
        let deduplicating = owners[..outermost]
            .iter()
            .chain([&step])
            .find(|owner| matches!(&owner.kind, Kind::ForEach(each) if each.deduplicate));
        problems.extend(deduplicating.map(|owner| {
            Diagnostic::error(owner.head, "a saga cannot undo the items of a loop that has `deduplicate`")
                .help("put the saga inside the loop".to_owned())
        }));
    }
}
