//! `lightsout issue`: the local tracker, and steering for every issue.

use std::env;

use anyhow::{Result, bail};
use lightsout_core::{Ignored, Instruction, IssueKey, Phase};

use super::Exit;
use super::filing::{Draft, text_of};
use crate::cli::IssueCommand;
use crate::factory::{Factory, scope_of};
use crate::view;

pub(super) async fn issue(factory: &Factory, command: IssueCommand) -> Result<Exit> {
    match command {
        IssueCommand::New { text, filing, json } => {
            let draft = Draft::new(factory, &env::current_dir()?, &text_of(text)?, &filing).await?;
            let status = factory.status(&draft.file(factory).await?).await?;
            view::print(&if json { view::json(&status) } else { status.issue.key.to_string() });
            view::tell(&view::next_step(&status));
        }
        IssueCommand::List { limit, json } => {
            let mut statuses = factory.orchestrator.newest(limit).await?;
            // These are the ones whose branches people merge or delete.
            for status in &mut statuses {
                if matches!(status.issue.phase, Phase::Ready { .. }) {
                    *status = factory.refresh(&status.issue.key).await?;
                }
            }
            view::print(&if json { view::json_list(&statuses) } else { view::table(&statuses) });
            if statuses.len() == limit {
                view::tell(&format!("These are the newest {limit}. `--limit` shows more."));
            }
        }
        IssueCommand::Show { key, json } => {
            let status = factory.refresh(&key).await?;
            let history = factory.orchestrator.history(&status.issue.key, 0).await?;
            view::print(&if json { view::json(&status) } else { view::details(&status, &history) });
        }
        IssueCommand::Logs { key, task } => logs(factory, &key, task).await?,
        IssueCommand::Answer { key, text } => {
            instruct(factory, &key, Instruction::Answer(text_of(text)?)).await?
        }
        IssueCommand::Ready { key } => instruct(factory, &key, Instruction::Ready).await?,
        IssueCommand::Cancel { key } => instruct(factory, &key, Instruction::Stop).await?,
        IssueCommand::Retry { key, afresh } => {
            instruct(factory, &key, if afresh { Instruction::Restart } else { Instruction::Retry })
                .await?;
        }
    }
    Ok(Exit::Success)
}

async fn instruct(factory: &Factory, key: &IssueKey, instruction: Instruction) -> Result<()> {
    let issue = factory.refresh(key).await?.issue;
    match factory.orchestrator.instruct(&issue.key, instruction).await? {
        Ok(_) | Err(Ignored::NoChange) => {}
        Err(ignored) => bail!("{}: {ignored}", issue.key),
    }
    factory.orchestrator.settle(&scope_of(&issue)).await?;
    let status = factory.status(&issue.key).await?;
    view::print(&format!("{}\n{}", view::headline(&status), view::next_step(&status)));
    Ok(())
}

async fn logs(factory: &Factory, key: &IssueKey, only: Option<u32>) -> Result<()> {
    let issue = factory.status(key).await?.issue;
    if let Some(number) =
        only.filter(|number| issue.tasks.iter().all(|task| task.number != *number))
    {
        bail!("{} has no task {number}; `lightsout issue show {0}` lists them", issue.key);
    }
    let (mut cursor, mut last_task) = (String::new(), None);
    loop {
        let batches = factory.orchestrator.logs(&issue.key, &cursor).await?;
        let Some(last) = batches.last() else { return Ok(()) };
        cursor.clone_from(&last.cursor);
        for batch in batches.iter().filter(|batch| only.is_none_or(|number| number == batch.task)) {
            if last_task.replace(batch.task) != Some(batch.task) {
                view::print(&view::task_heading(&issue, batch.task));
            }
            batch.entries.iter().for_each(|entry| view::print(&view::transcript_entry(entry)));
        }
    }
}
