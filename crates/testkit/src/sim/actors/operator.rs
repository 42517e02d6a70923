//! The person who runs the factory.

use std::sync::Arc;

use lightsout_core::{Instruction, Issue};
use lightsout_orchestrator::Orchestrator;
use lightsout_orchestrator::ports::PortResult;
use tokio::time::sleep;

use crate::sim::Sim;
use crate::sim::dice::{ms, seconds};

const OPERATOR: &str = "operator";

pub(super) fn pause_for_a_while(sim: &Arc<Sim>) {
    sim.errand(async |sim| {
        sim.call(&OPERATOR, async |factory| factory.set_paused(true).await).await;
        sleep(sim.dice.time(ms(200), seconds(20))).await;
        sim.call(&OPERATOR, async |factory| factory.set_paused(false).await).await;
    });
}

pub(super) fn fill_the_disk_for_a_while(sim: &Arc<Sim>) {
    sim.errand(async |sim| {
        sim.outside.facts().free_disk_bytes = Some(0);
        sleep(sim.dice.time(ms(200), seconds(20))).await;
        sim.outside.facts().free_disk_bytes = None;
    });
}

pub(super) fn replay_dead_letters(sim: &Arc<Sim>) {
    sim.errand(async |sim| drop(sim.call(&OPERATOR, replay_all).await));
}

/// All the help that the factory gets once the faults have ceased.
pub(in crate::sim) async fn put_things_right(sim: &Sim) {
    if sim.account.lock().unwrap().floor.paused {
        sim.call(&OPERATOR, async |factory| factory.set_paused(false).await).await;
    }
    // Nothing merges itself while a revert is open.
    let issues = sim.account.lock().unwrap().issues.clone();
    let is_waiting =
        |it: &&Arc<Issue>| it.reverts.is_some() && it.phase.faces_the_gate() && !it.phase.is_over();
    for key in issues.values().filter(is_waiting).map(|issue| &issue.key) {
        sim.call(&OPERATOR, async |factory| factory.instruct(key, Instruction::Stop).await).await;
    }
    if !sim.store.keys_of("dead_letters").is_empty() {
        sim.call(&OPERATOR, replay_all).await;
    }
}

async fn replay_all(factory: &Orchestrator) -> PortResult<()> {
    for letter in factory.dead_letters().await? {
        factory.replay(&letter.id).await?;
    }
    Ok(())
}
