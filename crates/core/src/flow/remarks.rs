//! Comments: commands and answers act at once, and the rest go to triage.

use super::{Handled, Next};
use crate::output::{TriageAction, TriageOutput};
use crate::protocol::Exchange;
use crate::role::Step;
use crate::{
    Command, Flow, Ignored, Instruction, MAX_BRIEF_BYTES, Notice, Phase, Place, Remark, Request,
    Task,
};

const COMMANDS: &str =
    "The commands are `/factory ready`, `/factory stop`, `/factory retry` and `/factory restart`.";

const KEEPING_COMMITS: &str = "The branch has commits by people, so this will be built on top of them. `/factory restart` would replace the branch instead.";

impl Next<'_> {
    pub(super) fn on_commented(&mut self, remark: Remark) -> Handled {
        if self.issue.phase == Phase::Merged && !remark.is_command()
            || !self.issue.heard.insert(remark.id.clone())
        {
            return Err(Ignored::NoChange);
        }
        let Some(command) = remark.command() else {
            self.hear(remark);
            return Ok(());
        };
        let Some(instruction) = command.instruction else {
            self.reply([&remark], COMMANDS);
            return Ok(());
        };

        // The words after a command may be instructions, or only thanks. A stop's only explain it.
        let words = Remark { text: command.rest, ..remark };
        match instruction {
            Instruction::Stop => self.obey(&words, instruction),
            Instruction::Restart => {
                self.obey(&words, instruction);
                if !words.text.is_empty() && self.issue.afresh {
                    self.obey(&words, Instruction::Answer(words.text.clone()));
                }
            }
            _ if !words.text.is_empty() && !self.issue.questions().is_empty() => {
                self.obey(&words, Instruction::Answer(words.text.clone()));
                let _ = self.on_instructed(instruction);
            }
            _ => {
                self.obey(&words, instruction);
                self.hear(words);
            }
        }
        Ok(())
    }

    /// Carries out an instruction, or tells its author why not.
    fn obey(&mut self, remark: &Remark, instruction: Instruction) {
        match self.on_instructed(instruction) {
            Ok(()) | Err(Ignored::NoChange) => {}
            Err(refusal) => self.reply([remark], &format!("Nothing changed: {refusal}.")),
        }
    }

    fn hear(&mut self, remark: Remark) {
        if self.issue.phase == Phase::Merged
            || remark.text.trim().is_empty()
            || remark.by_bot && self.issue.bots_heard.contains(&remark.author)
        {
            return;
        }
        let waiting: usize = self.issue.remarks.iter().map(|remark| remark.text.len()).sum();
        let is_answer =
            !remark.by_bot && remark.place == Place::Issue && !self.issue.questions().is_empty();
        if self.issue.brief.size() + waiting + remark.text.len() > MAX_BRIEF_BYTES {
            self.reply([&remark], &format!("Nothing changed: {}.", Ignored::TooLong));
        } else if is_answer {
            self.obey(&remark, Instruction::Answer(remark.text.clone()));
        } else if self.issue.tasks.is_empty() {
            // No work has begun, so there is nothing to weigh it against.
            self.issue.brief.dialogue.push(Exchange { questions: Vec::new(), answer: remark.text });
            if self.issue.phase == Phase::AwaitingRepository {
                self.queue(self.first_order());
            }
        } else {
            self.issue.remarks.push(remark);
        }
    }

    /// The remarks that no running triage task has seen.
    pub(super) fn untriaged(&self) -> &[Remark] {
        let running =
            self.issue.tasks.iter().find(|task| task.step == Step::Triage && task.is_running());
        &self.issue.remarks[running.map_or(0, |task| task.remarks)..]
    }

    /// With no verdict, the remarks are taken as instructions: a failed triage drops nothing.
    pub(super) fn on_triaged(&mut self, count: usize, verdict: Option<TriageOutput>) {
        let batch: Vec<_> = self.issue.remarks.drain(..count).collect();
        let bots = batch.iter().filter(|remark| remark.by_bot).map(|remark| remark.author.clone());
        self.issue.bots_heard.extend(bots);
        let Some(TriageOutput { action, reason }) = verdict else { return self.amend(batch) };

        let on_the_diff = batch.iter().filter(|remark| matches!(remark.place, Place::Thread(_)));
        match action {
            TriageAction::Ignore => self.reply(on_the_diff, &reason),
            TriageAction::Answer => {
                let person =
                    batch.iter().rfind(|remark| !remark.by_bot).map(|it| it.author.clone());
                self.issue.questioned_by = person.or(self.issue.questioned_by.take());
                self.reply(&batch, &reason);
            }
            // No model's reading of a comment may throw away a person's work.
            TriageAction::Restart if self.issue.has_peoples_commits => {
                self.reply(&batch, KEEPING_COMMITS);
                self.amend(batch);
            }
            // Nor is throwing work away for a bot to ask.
            TriageAction::Restart if batch.iter().any(|remark| !remark.by_bot) => {
                self.reply(&batch, &format!("Starting again from the base. {reason}"));
                self.add_to_brief(&batch);
                self.restart();
            }
            TriageAction::Amend | TriageAction::Restart => self.amend(batch),
        }
    }

    fn amend(&mut self, batch: Vec<Remark>) {
        self.add_to_brief(&batch);
        let issue = &self.issue;
        let before_the_build = issue.build.is_none()
            || matches!(issue.phase, Phase::AwaitingAnswer { .. } | Phase::AwaitingReady);
        let specs_files = issue
            .spec
            .iter()
            .flat_map(|spec| spec.files.clone())
            .chain([issue.key.spec_path()])
            .collect::<Vec<_>>();
        let has_spec = issue.target.flow == Flow::Full;
        let for_spec = |remark: &Remark| match &remark.place {
            Place::Issue | Place::Edit => has_spec,
            Place::PullRequest => has_spec && before_the_build,
            Place::Thread(thread) => {
                has_spec && (before_the_build || specs_files.contains(&thread.path))
            }
        };

        self.revise(batch.iter().any(for_spec));
        let revision = self.issue.revision;
        let owed = batch
            .into_iter()
            .filter(|remark| matches!(remark.place, Place::PullRequest | Place::Thread(_)));
        self.issue.requests.extend(owed.map(|remark| Request {
            for_spec: for_spec(&remark),
            revision,
            remark,
        }));
    }

    pub(super) fn add_to_brief(&mut self, batch: &[Remark]) {
        let said = batch.iter().filter(|remark| remark.place != Place::Edit);
        let exchanges =
            said.map(|remark| Exchange { questions: Vec::new(), answer: remark.as_instruction() });
        self.issue.brief.dialogue.extend(exchanges);
    }

    /// Replies to the requests that `task` has now dealt with.
    pub(super) fn settle_requests(&mut self, task: &Task, text: &str) {
        let dealt_with = |request: &mut Request| {
            request.revision <= task.revision && (request.for_spec || task.step == Step::Implement)
        };
        let settled: Vec<_> = self.issue.requests.extract_if(.., dealt_with).collect();
        self.reply(settled.iter().map(|request| &request.remark), text);
    }

    /// Says `text` once in each place from which the remarks came.
    fn reply<'r>(&mut self, remarks: impl IntoIterator<Item = &'r Remark>, text: &str) {
        let text = text.to_owned();
        for remark in remarks {
            let reply = match &remark.place {
                Place::Issue | Place::Edit => Command::Announce(Notice::Reply(text.clone())),
                Place::PullRequest => Command::Reply { thread: None, text: text.clone() },
                Place::Thread(thread) => {
                    Command::Reply { thread: Some(thread.clone()), text: text.clone() }
                }
            };
            if !self.commands.contains(&reply) {
                self.commands.push(reply);
            }
        }
    }
}
