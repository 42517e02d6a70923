//! The evidence on a candidate commit, gathered where the agent has never been.

use lightsout_core::CommitSha;
use lightsout_core::output::{ACCEPTANCE, Check, CheckStatus, Evidence};
use lightsout_core::protocol::{Spec, Stage};

use crate::bench::Bench;
use crate::fault::Result;
use crate::shell::COMMAND_TIMEOUT;
use crate::snapshot::Snapshot;
use crate::task::Task;

const MAX_WHITESPACE_WARNINGS: usize = 10;

pub(crate) async fn gather(
    task: &Task<'_>,
    snapshot: &Snapshot,
    spec: Option<&Spec>,
    candidate: &CommitSha,
) -> Result<Evidence> {
    task.journal.enter(Stage::Checks);
    let mut bench = Bench::open(task, snapshot, candidate, None).await?;
    let checks = match bench.failed_setup.take() {
        Some(setup) => vec![setup],
        None => run_checks(task, snapshot, spec, &bench).await?,
    };
    bench.close().await?;

    let (git, except) = (&task.repo.git, task.intent_folder());
    let (old, new) = (task.repo.merge_base.as_str(), candidate.as_str());
    let mut warnings = git.whitespace_errors(old, new, &except).await?;
    if warnings.len() > MAX_WHITESPACE_WARNINGS {
        warnings.truncate(MAX_WHITESPACE_WARNINGS);
        warnings.push("There are more whitespace errors than these.".to_owned());
    }
    Ok(Evidence { checks, changes: git.line_counts(old, new, &except).await?, warnings })
}

async fn run_checks(
    task: &Task<'_>,
    snapshot: &Snapshot,
    spec: Option<&Spec>,
    bench: &Bench,
) -> Result<Vec<Check>> {
    // Each with its output on the merge base, if it is red there.
    let acceptance = spec.and_then(|spec| {
        let red_run = spec.red_run.as_ref().map(|run| &run.output);
        Some((ACCEPTANCE, spec.output.acceptance_command.as_ref()?, red_run))
    });
    let own = (task.recipe.checks.iter())
        .map(|(name, command)| (name.as_str(), command, snapshot.baseline.red.get(name)));

    let mut checks = Vec::new();
    for (name, command, base_output) in acceptance.into_iter().chain(own) {
        let run = bench.shell.run(command, COMMAND_TIMEOUT).await?;
        let status = match base_output {
            _ if run.passed() => CheckStatus::Passed,
            // The acceptance tests are meant to be red on the base. That excuses nothing.
            Some(_) if name != ACCEPTANCE => CheckStatus::Inconclusive,
            _ => CheckStatus::Failed,
        };
        let (name, command, base_output) = (name.to_owned(), command.clone(), base_output.cloned());
        checks.push(Check { name, command, status, output: run.output, base_output });
    }
    Ok(checks)
}
