//! `lightsout dead-letters`.

use anyhow::{Result, ensure};
use lightsout_orchestrator::Scope;

use super::Exit;
use crate::cli::DeadLetterAction;
use crate::factory::Factory;
use crate::view;

pub(super) async fn dead_letters(
    factory: &Factory,
    action: Option<DeadLetterAction>,
    json: bool,
) -> Result<Exit> {
    let orchestrator = &factory.orchestrator;
    let unknown = |id| format!("there is no dead letter {id}; see `lightsout dead-letters`");
    let mut replayed = Vec::new();
    match action.unwrap_or(DeadLetterAction::List) {
        DeadLetterAction::List => {}
        DeadLetterAction::Replay { ids } => {
            replayed = ids;
            if replayed.is_empty() {
                replayed
                    .extend(orchestrator.dead_letters().await?.into_iter().map(|letter| letter.id));
            }
            for id in &replayed {
                ensure!(orchestrator.replay(id).await?, unknown(id.clone()));
            }
            orchestrator.settle(&Scope::All).await?;
            view::tell(&format!("Replayed {}.", replayed.len()));
        }
        DeadLetterAction::Discard { ids } => {
            for id in ids {
                ensure!(orchestrator.discard(&id).await?, unknown(id));
            }
        }
    }

    let letters = orchestrator.dead_letters().await?;
    view::print(&if json { view::encode(&letters) } else { view::dead_letters(&letters) });
    let died_again = letters.iter().any(|letter| replayed.contains(&letter.id));
    Ok(if died_again { Exit::Failed } else { Exit::Success })
}
