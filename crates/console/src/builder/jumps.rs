//! Which jumps a form may offer, by the rules that the compiler will judge them with.

use retoma_flow::{DetourId, Handler, Jump, Place, Program, StepId, Target};

/// The jumps that can be taken from one list.
pub struct Jumps<'a> {
    program: &'a Program,
    /// The lists around it, outermost first.
    open: Vec<Place>,
    /// In a detour, the lists around each step that leads there. Elsewhere, one empty entry.
    origins: Vec<Vec<Place>>,
}

impl<'a> Jumps<'a> {
    pub fn from(program: &'a Program, open: Vec<Place>) -> Self {
        let origins = match open.first() {
            Some(Place::Detour(detour)) => {
                let origins = program.flows[0].all.clone().filter(|step| leads_to(program, *step, *detour));
                let around = origins.map(|step| program.places_around(step));
                around.filter(|around| !matches!(around.first(), Some(Place::Detour(_)))).collect()
            }
            _ => vec![Vec::new()],
        };
        Self { program, open, origins }
    }

    /// Whether a jump such as `next_item` is allowed. Words that are no jump always are.
    pub fn allows_word(&self, word: &str) -> bool {
        serde_json::from_value(word.into()).map_or(true, |jump| self.allows(jump))
    }

    /// The names of the valid targets, in the order of the file.
    pub fn targets(&self) -> Vec<&'a str> {
        let mut targets: Vec<_> = self.program.flows[0].targets.iter().collect();
        targets.retain(|(_, target)| self.allows(Jump::Goto(**target)));
        targets.sort_by_key(|(_, target)| match target {
            Target::Step(step) => self.program.steps[*step].span,
            Target::Detour(detour) => self.program.detours[*detour].span,
        });
        targets.into_iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Who deals with an error that is passed up from here. `None` in a detour whose origins differ in that.
    pub fn find_handler(&self) -> Option<Handler> {
        let mut handlers =
            self.origins.iter().map(|origin| self.program.find_handler(&[&origin[..], &self.open].concat()));
        let first = handlers.next().unwrap_or_else(|| self.program.find_handler(&self.open));
        handlers.all(|handler| handler == first).then_some(first)
    }

    fn allows(&self, jump: Jump) -> bool {
        let program = self.program;
        let mut taken = vec![(self.open.clone(), jump)];
        if let Jump::Goto(Target::Detour(first)) = jump {
            let in_detour = matches!(self.open.first(), Some(Place::Detour(_)));
            let staying = if in_detour { &[][..] } else { &self.open };
            for id in program.detours_after(first).into_iter().chain([first]) {
                if self.open.first() == Some(&Place::Detour(id)) {
                    return false;
                }
                let detour = &program.detours[id];
                taken.push(([staying, &[Place::Detour(id)]].concat(), detour.then.jump));
                for step in detour.all.clone() {
                    let around = [staying, &program.places_around(step)].concat();
                    taken.extend(program.steps[step].jumps().into_iter().map(|written| (around.clone(), written.jump)));
                }
            }
        }
        let holds =
            |origin: &[Place], open: &[Place], jump| program.jump_problem(&[origin, open].concat(), jump).is_none();
        self.origins.iter().all(|origin| taken.iter().all(|(open, jump)| holds(origin, open, *jump)))
    }
}

fn leads_to(program: &Program, step: StepId, detour: DetourId) -> bool {
    program.steps[step].jumps().iter().any(|written| match written.jump {
        Jump::Goto(Target::Detour(first)) => first == detour || program.detours_after(first).contains(&detour),
        _ => false,
    })
}
