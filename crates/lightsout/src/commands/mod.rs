//! One file for each command.

mod dead_letters;
mod demo;
mod filing;
mod issue;
mod person;
mod run;
mod worker;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::Command;
use crate::factory::Factory;
use crate::view;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
    Interrupted = 130,
}

pub(crate) async fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Demo => demo::demo().await,
        Command::Run(args) => run::run(&Factory::from_env()?, args).await,
        Command::Issue(command) => issue::issue(&Factory::from_env()?, command).await,
        Command::Pause => {
            set_paused(true, "Paused. Running tasks will finish, and none will start.").await
        }
        Command::Resume => set_paused(false, "Resumed.").await,
        Command::DeadLetters { action, json } => {
            dead_letters::dead_letters(&Factory::from_env()?, action, json).await
        }
        Command::Worker { home, scratch } => worker::worker(&home, scratch).await,
        Command::ToolServer => unreachable!("the tool server runs without a runtime"),
    }
}

async fn set_paused(paused: bool, done: &str) -> Result<Exit> {
    Factory::from_env()?.orchestrator.set_paused(paused).await?;
    view::print(done);
    Ok(Exit::Success)
}

/// Listens from now on, and completes at Ctrl-C, a hang-up or a request to end.
fn interruption() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}
