//! A person at a real terminal.

use lightsout_testkit::cli::greeter::{self, ANSWER, ISSUE, QUESTION, SCRIPT, SOLUTION, rewrite};
use lightsout_testkit::model::Reply;

use crate::{CARRY_ON, machine};

#[test]
fn questions_and_approval_are_asked_on_the_spot() {
    let machine = machine();
    machine.spec_asks(QUESTION);
    greeter::specify(&machine);
    greeter::build(&machine);

    let mut run = machine.start_at_terminal(&["run", ISSUE]);
    run.wait_to_read(QUESTION);
    run.reply("Your answer", ANSWER);
    run.wait_to_read("Without a name, greet the world.");
    run.reply("Build it?", "yes");

    run.finish().exits(0).says("is reviewed and ready");
    assert!(machine.shown_to("spec/spec").contains(ANSWER));
    assert_eq!(machine.delivered("LO-1", SCRIPT), SOLUTION);
}

#[test]
fn what_was_typed_before_a_question_is_no_answer_to_it() {
    let machine = machine();
    let (step, release) = Reply::bash("ls").hold();
    machine.model.script("spec/spec", [step]);
    machine.spec_asks(QUESTION);
    let mut run = machine.start_at_terminal(&["run", ISSUE]);
    run.type_line("stray keys");
    run.wait_to_read("stray keys");
    release.release();

    run.reply("Your answer", "");

    run.finish().exits(3);
    assert_eq!(machine.issue("LO-1")["phase"], "awaiting_answer");
}

#[test]
fn every_prompt_can_be_left_for_later() {
    let machine = machine();
    machine.spec_asks(QUESTION);
    let mut run = machine.start_at_terminal(&["run", ISSUE]);
    run.reply("Your answer", "");
    run.finish().exits(3);

    let mut run = machine.start_at_terminal(CARRY_ON);
    run.wait_to_read("Your answer");
    run.interrupt();
    run.finish().exits(130);

    greeter::specify(&machine);
    let mut run = machine.start_at_terminal(CARRY_ON);
    run.reply("Your answer", ANSWER);
    run.reply("Build it?", "no");
    run.finish().exits(3);
    assert_eq!(machine.issue("LO-1")["phase"], "awaiting_ready");
}

#[test]
fn outside_text_cannot_steer_the_terminal() {
    // These would set the title, write the clipboard, clear the screen, and the same in 8 bits.
    const ESCAPES: [&str; 4] = ["\x1b]0;title\x07", "\x1b]52;c;eA==\x07", "\x1b[2J", "\u{9b}2J"];
    let text = |marker: &str| format!("{marker}{}.", ESCAPES.concat());
    let machine = machine();
    machine.spec_asks(&text("In the question"));
    let test = ("tests/new_test.sh", "sh greet.sh | grep world");
    machine.spec_writes(&text("In the spec"), test, &text("sh tests/new_test.sh #"));
    machine.implementer_plans(&text("In the plan"));
    machine.implementer_builds([Reply::bash(&text("echo '").replace('.', "'")), rewrite(SOLUTION)]);
    machine.reviewer_finds("remark", SCRIPT, &text("In the finding"));

    let mut run = machine.start_at_terminal(&["run", "--yes", &text("In the title")]);
    run.reply("Your answer", ANSWER);
    let mut screen = run.finish().exits(0).stderr;
    for args in ["list", "show LO-1", "show LO-1 --json", "logs LO-1"] {
        let args: Vec<_> = ["issue"].into_iter().chain(args.split(' ')).collect();
        screen += &machine.start_at_terminal(&args).finish().exits(0).stderr;
    }

    for place in ["title", "question", "spec", "plan", "finding"] {
        assert!(screen.contains(&format!("In the {place}")), "{place}");
    }
    for escape in ESCAPES {
        assert!(!screen.contains(escape), "{escape:?} in {screen:?}");
    }
    assert!(machine.issue("LO-1")["title"].as_str().unwrap().ends_with(&text("")));
}
