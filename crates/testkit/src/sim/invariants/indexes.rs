//! The floor and the indexes agree with the issues, worked out here a second time.

use lightsout_core::gate::Verdict::{Merge, Waiting};
use lightsout_core::role::Step;
use lightsout_core::{Issue, Phase};

use super::{Invariant, Seen, Verdict, World, require};

pub(super) struct Indexes;

impl Invariant for Indexes {
    fn see(&mut self, seen: Seen<'_>, world: &World<'_>) -> Verdict {
        match seen {
            Seen::Stored(issue) => is_listed_rightly(issue, world),
            Seen::Committed(writes) if writes.iter().any(|write| write.table == "floor") => {
                has_its_slots(world)
            }
            _ => Ok(()),
        }
    }
}

fn has_its_slots(World { issues, floor, .. }: &World<'_>) -> Verdict {
    let live = issues.values().flat_map(|issue| {
        issue.tasks.iter().flat_map(|task| Some((issue.attempt_of(task), task.allowance()?.budget)))
    });
    let slots = floor.slots.iter().map(|slot| (slot.attempt.clone(), slot.reserved));
    require!(slots.eq(live), "the floor is not as the issues have it: {:?}", floor.slots);
    Ok(())
}

fn is_listed_rightly(issue: &Issue, world: &World<'_>) -> Verdict {
    let Issue { key, phase, tasks, remarks, open_blockers, .. } = issue;
    let is_open = !phase.is_over();
    let awaits_forge = matches!(phase, Phase::AwaitingCi { .. } | Phase::Merging { .. });
    let is_up_to_the_gate = matches!(phase, Phase::Ready { .. })
        && issue.ruling.as_ref().is_none_or(|it| matches!(it.verdict, Waiting | Merge));
    let is_triaging = issue.live_tasks().any(|task| task.step == Step::Triage);
    let is_idle = issue.live_tasks().next().is_none();
    let expected = [
        ("newest", 1),
        ("watched", is_open.into()),
        ("impatient", (awaits_forge || is_up_to_the_gate).into()),
        ("blocked", if is_open { open_blockers.len() } else { 0 }),
        ("deadlines", (awaits_forge || tasks.iter().any(|task| task.is_running())).into()),
        ("triage_queue", (is_open && !remarks.is_empty() && !is_triaging).into()),
        ("queue", (matches!(phase, Phase::Queued { .. }) && remarks.is_empty() && is_idle).into()),
    ];
    for (index, expected) in expected {
        let found =
            world.store.keys_of(index).iter().filter(|it| it.ends_with(key.as_str())).count();
        require!(found == expected, "{key} is in `{index}` {found} times, not {expected}");
    }
    let is_working = tasks.iter().any(|task| task.is_running() && task.step != Step::Triage);
    let says_so = matches!(phase, Phase::Working { .. });
    require!(is_working == says_so, "{key} is {}, which its tasks belie", phase.name());
    has_its_slots(world)
}
