//! Issues that go all the way, and what people and programs read of them.

use insta::assert_snapshot;
use lightsout_core::Wire;
use lightsout_testkit::cli::greeter::{
    self, ACCEPTANCE_TEST, ANSWER, ISSUE, QUESTION, SCRIPT, SETTINGS, SOLUTION, rewrite,
};
use lightsout_testkit::cli::{KEY, Machine};

use crate::{CARRY_ON, LIGHTSOUT, QUICK_RUN, each, machine};

#[test]
fn the_full_flow_survives_a_question_a_failed_check_and_a_finding() {
    let machine = machine();
    machine.spec_asks(QUESTION);
    assert_snapshot!(machine.lightsout(&["run", ISSUE]).exits(3).screen(), @r#"
    LO-1 Greet someone who gives no name
    spec started on claude-opus-5-6
      checks on the base: sh tests/name_test.sh passed
      spec has 1 question ($0.02)

    LO-1 is waiting for an answer: Greet someone who gives no name

      Questions 1. What should they be called?
      Branch    factory/LO-1 at [hash]
      Risk      1 of 3, as spec proposes
      Cost      $0.02 for 1 task and 2 model requests

    Next: lightsout issue answer LO-1 "..." && lightsout run --issue LO-1
    "#);
    assert_eq!(machine.issue("LO-1")["questions"][0], QUESTION);

    assert_snapshot!(machine.lightsout(&["issue", "answer", "LO-1", ANSWER]).exits(0).screen(), @"
    LO-1 is queued: Greet someone who gives no name
    Next: lightsout run --issue LO-1
    ");
    greeter::specify(&machine);
    assert_snapshot!(machine.lightsout(CARRY_ON).exits(3).screen(), @"
    LO-1 Greet someone who gives no name
    spec started on claude-opus-5-6
      checks: sh tests/nameless_test.sh fails without the change
      spec finished: Specified, with one test. ($0.03)

    LO-1 is specified, and waiting for Ready: Greet someone who gives no name

      Branch    factory/LO-1 at [hash]
      Risk      1 of 3, as spec proposes
      Cost      $0.05 for 2 tasks and 5 model requests

    Next: read the spec with `lightsout issue show LO-1`, then `lightsout run --issue LO-1 --yes`
    ");
    assert!(machine.shown_to("spec/spec").contains(ANSWER));
    assert!(machine.requests_of("implement/plan").is_empty());

    machine.lightsout(&["issue", "ready", "LO-1"]).exits(0);
    machine.implementer_does([rewrite("echo Hello, world")]);
    machine.implementer_builds([rewrite(r#"echo "Hello, ${1-world}""#)]);
    machine.reviewer_finds("fix", SCRIPT, "An empty name is no name either.");
    greeter::build(&machine);
    assert_snapshot!(machine.lightsout(CARRY_ON).exits(0).screen(), @"
    LO-1 Greet someone who gives no name
    implement started on claude-sonnet-5-6
      checks: sh tests/nameless_test.sh passed
      checks: sh tests/name_test.sh failed
      the failure goes back to the agent
      checks: sh tests/nameless_test.sh passed
      checks: sh tests/name_test.sh passed
      implement finished: Built as asked. ($0.03)
    review started on claude-opus-5-6
      review asks for a fix: An empty name is no name either. ($0.02)
    implement started on claude-sonnet-5-6
      checks: sh tests/nameless_test.sh passed
      checks: sh tests/name_test.sh passed
      implement finished: Built as asked. ($0.01)
    review started on claude-opus-5-6
      review approves: It does what was asked. ($0.02)
      the gate rules: A person may merge it: class 1 is not allowed to merge itself here

    LO-1 is reviewed and ready: Greet someone who gives no name

      Branch    factory/LO-1 at [hash] (2 files, +2 -1)
      Summary   Built as asked.
      Evidence  acceptance passed, and red before the change: sh tests/nameless_test.sh
                test passed: sh tests/name_test.sh
      Findings  none
      Risk      1 of 3: it is small, and has an acceptance test
      Gate      A person may merge it: class 1 is not allowed to merge itself here
      Cost      $0.13 for 6 tasks and 17 model requests

    Next: git merge factory/LO-1
    ");

    machine.assert_script_is_spent();
    assert!(machine.shown_to("implement/build").contains("Ada was not greeted"));
    assert!(machine.shown_to("implement/plan").contains("An empty name is no name either."));
    assert_eq!(machine.delivered("LO-1", SCRIPT), SOLUTION);
    let changed = [SCRIPT, "intent/LO-1/plan.md", "intent/LO-1/spec.md", ACCEPTANCE_TEST];
    assert_eq!(machine.changed_by("LO-1"), changed);

    let result = machine.lightsout(&["run", "--issue", "LO-1", "--json"]).exits(0);
    assert_eq!(result.json()["head"], machine.git(&["rev-parse", "factory/LO-1"]));
    assert_eq!(machine.lightsout(&["issue", "list", "--json"]).json()[0], result.json());
    assert_snapshot!("json", result.pretty_json());
    assert_snapshot!("show", machine.lightsout(&["issue", "show", "lo-1"]).exits(0).screen());
    assert_snapshot!(machine.lightsout(&["issue", "list"]).exits(0).screen(), @"
    ISSUE  PHASE                COST  TITLE
    LO-1   ready               $0.13  Greet someone who gives no name
    ");
    let logs = machine.lightsout(&["issue", "logs", "LO-1", "--task", "3"]).exits(0);
    assert!(!logs.says("== task 3: implement").says("Ada was not").stdout.contains("== task 4"));
}

#[test]
fn one_setting_runs_the_quick_flow_on_an_openai_compatible_endpoint() {
    let mut machine = machine();
    machine.unset("ANTHROPIC_API_KEY");
    machine.set("OPENAI_BASE_URL", format!("{}/v1", machine.model.url()));
    machine.set("OPENAI_API_KEY", KEY);
    assert_snapshot!(machine.lightsout(QUICK_RUN).exits(2).screen(), @"error: no model is chosen for http://[loopback]/v1; set LIGHTSOUT_MODEL, or `model` in lightsout.toml, to one that it serves");

    machine.configure("model = 'local-coder'");
    greeter::build(&machine);
    assert_snapshot!(machine.lightsout(QUICK_RUN).exits(0).screen(), @"
    LO-1 Greet someone who gives no name
    implement started on local-coder
      checks on the base: sh tests/name_test.sh passed
      checks: sh tests/name_test.sh passed
      implement finished: Built as asked. ($0.06)
    review started on local-coder
      review approves: It does what was asked. ($0.04)
      the gate rules: Needs a person's approval: the model that wrote it reviewed it; class 2 is not allowed to merge itself here

    LO-1 is reviewed and ready: Greet someone who gives no name

      Branch    factory/LO-1 at [hash] (1 file, +1 -1)
      Summary   Built as asked.
      Evidence  test passed: sh tests/name_test.sh
      Findings  none
      Risk      2 of 3: code changes without an acceptance test
      Gate      Needs a person's approval: the model that wrote it reviewed it; class 2 is not allowed to merge itself here
      Cost      $0.10 for 2 tasks and 5 model requests
      Notes     The reviewer and the implementer were the same model (local-coder), so the review is not independent.
                The cost is an estimate: a price or a token count was missing. Prices go under `[prices]` in lightsout.toml.

    Next: git merge factory/LO-1
    ");

    assert_eq!(machine.delivered("LO-1", SCRIPT), SOLUTION);
    for request in machine.model.requests() {
        assert_eq!(request.wire, Wire::ChatCompletions);
        assert_eq!(request.body["model"], "local-coder");
    }
}

#[test]
fn a_check_that_is_red_on_the_base_is_inconclusive() {
    let machine = machine();
    machine.commit(&[(SETTINGS, "[checks]\nlint = 'echo \"old $((6 * 7))\"; false'")]);
    greeter::build(&machine);

    let run = machine.lightsout(&["run", "--flow=quick", "--json", ISSUE]).exits(0);

    assert_eq!(each(&run.json()["checks"], "status"), "inconclusive");
    assert!(machine.shown_to("review/review").contains("old 42"));
    run.says("The check `lint` is inconclusive: it fails without this change too.");
}

#[test]
fn a_decision_goes_to_a_person_whose_answer_reaches_the_implementer() {
    let machine = machine();
    machine.implementer_does([rewrite(r#"echo "Hello, ${1:-you}""#)]);
    machine.reviewer_finds("decision", SCRIPT, "Is \"you\" polite enough?");
    machine.lightsout(QUICK_RUN).exits(1).says("polite enough?").says("issue answer LO-1");

    machine.lightsout_fed(&["issue", "answer", "LO-1", "-"], ANSWER.as_bytes()).exits(0);
    greeter::build(&machine);
    machine.lightsout(CARRY_ON).exits(0);

    assert!(machine.shown_to("implement/plan").contains(ANSWER));
}

#[test]
fn the_demo_needs_no_key_and_leaves_a_branch_that_works() {
    let mut machine = Machine::new(LIGHTSOUT);
    machine.unset("ANTHROPIC_API_KEY");
    machine.configure("settings that the demo must not read");

    let demo = machine.lightsout(&["demo"]).exits(0);

    // The demo's costs follow the length of the prompts.
    let costs = regex::Regex::new(r"\$\d+\.\d+").unwrap();
    assert_snapshot!("demo", costs.replace_all(&demo.screen(), "[cost]"));
    machine.folder = demo.stdout.split("git -C ").nth(1).unwrap().split(' ').next().unwrap().into();
    machine.git(&["merge", "factory/LO-1"]);
    let minutes = machine.command("sh").args(["minutes.sh", "010d1m"]).output().unwrap();
    assert_eq!(minutes.stdout, b"4801\n");
    assert!(machine.model.requests().is_empty());
}
