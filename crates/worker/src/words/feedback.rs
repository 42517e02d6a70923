//! Why a role is running again.

use lightsout_core::output::Finding;
use lightsout_core::protocol::{FailedJob, Feedback};
use lightsout_core::role::Step;
use lightsout_core::{Place, Remark, Thread};

use super::briefing::{Briefing, lines};
use crate::task::Task;

impl Briefing {
    pub(crate) fn feedback(&mut self, task: &Task<'_>, feedback: &[Feedback]) {
        let for_spec = task.assignment.role.step == Step::Spec;
        for item in feedback {
            match item {
                Feedback::Findings(findings) => {
                    self.say("## Review findings");
                    self.say("The review sent the work back. Fix each finding, or dispute it.");
                    self.quote("findings", lines(findings, describe));
                }
                Feedback::RedCi(jobs) => self.red_ci(jobs),
                Feedback::Requests(remarks) => self.requests(remarks, for_spec),
                Feedback::DisputedTests(disputes) => {
                    self.say("## Disputed tests");
                    self.say(if for_spec {
                        "The builder says that these tests are wrong. Check each claim against the \
                         issue. Mend a test that is wrong; where it is right, keep it and make the \
                         spec say why."
                    } else {
                        "These tests were disputed, and their author has since mended or upheld \
                         them. Read them again. Another dispute goes to a person."
                    });
                    let text = lines(disputes, |it| format!("- {}: {}", it.subject, it.reason));
                    self.quote("disputes", text);
                }
                // What there is to say depends on how the merge went.
                Feedback::Conflict => {}
                // No model takes part in a revert.
                Feedback::Revert(_) => {}
                Feedback::NewCommits => {
                    self.say("## A person has pushed to the branch");
                    self.say(
                        "The checks held before their commits, so those are the cause of what \
                         fails now. Keep what they did, and mend the rest to fit it. If that \
                         cannot be done, dispute it as a `finding` and say why.",
                    );
                }
                Feedback::FailedTry(failure) => {
                    self.say("## An earlier try failed");
                    self.say("None of its changes were kept. Avoid what ended it:");
                    self.quote("failure", failure.to_string());
                }
            }
        }
    }

    fn red_ci(&mut self, jobs: &[FailedJob]) {
        self.say("## Failed CI jobs");
        self.say(
            "CI failed on this branch. Here is each failed job with the end of its log. CI may run \
             more than the factory's checks do, so read the job's configuration, reproduce the \
             failure where you can, and fix its cause. If the change is not the cause, or the \
             remedy lies in a protected path, dispute the job as a `finding` and say why.",
        );
        for FailedJob { name, log_tail } in jobs {
            let log = if log_tail.trim().is_empty() { "(No log is available.)" } else { log_tail };
            self.quote("ci-log", format!("Job: {name}\n\n{log}"));
        }
    }

    fn requests(&mut self, remarks: &[Remark], for_spec: bool) {
        self.say("## Requests on the pull request");
        self.say(if for_spec {
            "These comments are among the additions above, and are not dealt with yet. Bring the \
             spec and the tests into line with them, and leave the rest of the code to the builder. \
             If one is unclear or cannot be met, ask a question. Your `summary` is posted as the \
             reply, so end it with a sentence on what you did about each."
        } else {
            "These comments are among the additions above, and are not dealt with yet. Do what each \
             asks, or dispute it as a `finding` if it is mistaken or needs a protected path. Line \
             numbers may have moved since. Your `summary` is posted as the reply: describe the \
             whole change as always, then add a sentence on what you did about each request."
        });
        for remark in remarks {
            self.quote("request", comment(remark));
        }
    }
}

/// A remark under its author and place. Those are people's text too, so all of it needs a fence.
pub(super) fn comment(Remark { author, by_bot, text, place, .. }: &Remark) -> String {
    let place = match place {
        Place::Issue | Place::Edit => "the issue".to_owned(),
        Place::PullRequest => "the pull request".to_owned(),
        Place::Thread(Thread { path, line: Some(line), .. }) => format!("line {line} of {path}"),
        Place::Thread(Thread { path, line: None, .. }) => format!("the file {path}"),
    };
    let kind = if *by_bot { " (a bot)" } else { "" };
    format!("{author}{kind}, on {place}:\n\n{text}")
}

pub(super) fn describe(finding: &Finding) -> String {
    let place = finding.location().map(|place| format!(" {place}")).unwrap_or_default();
    format!("- {} ({}){place}: {}", finding.kind, finding.axis, finding.message)
}
