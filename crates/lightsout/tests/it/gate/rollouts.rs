//! Merges on their way to production, through a real nginx.

use lightsout_testkit::cli::{greeter, wait_until};
use lightsout_testkit::rig::{Delivery, ForgeRig, TrackerRig};
use rustix::process::Signal;

use super::site::{SERVICE, Site};
use super::{Change, Factory, Job, machine, repository};

const GOOD: Change<'_> = Change {
    name: "default",
    path: greeter::SCRIPT,
    content: greeter::SOLUTION,
    test: "sh greet.sh | grep 'Hello, world'\n",
};
/// No test can see what is wrong with it.
const BAD: Change<'_> = Change {
    name: "cheer",
    path: greeter::SCRIPT,
    content: r#"[ -z "$STAGE" ] || ! echo Broken || exit; echo "Hello, ${1:-world}!""#,
    test: "sh greet.sh | grep 'world!'\n",
};

#[test]
#[ignore = "scripts/test gate"]
fn a_good_change_gets_all_traffic_and_a_bad_one_is_rolled_back() {
    let gitea = repository(&[SERVICE]);
    let site = Site::start(&gitea);
    let mut machine = machine(&gitea, Delivery::Polling, &site.settings());
    machine.set("SITE", &site.url);
    let mut factory = Factory::start(&gitea, &machine);
    factory.earns_autonomy();
    factory.sees("both deployed", |_| site.journal().matches("promote").count() == 2);

    a_good_change_outlives_the_factory(&mut factory, &site);
    a_bad_change_is_rolled_back(&mut factory, &site);
    factory.has_nothing_undone();
}

fn a_good_change_outlives_the_factory(factory: &mut Factory<'_>, site: &Site) {
    assert_eq!(site.traffic(), "20 Hello,");
    site.forget_journal();
    let hold = site.hold_verification();
    let job = factory.approves(&GOOD);
    factory.sees("the first verification", |_| site.journal().ends_with("verify 10"));
    factory.sees("a tenth of traffic", |_| site.traffic() == "18 Hello, | 2 Hello, world");

    factory.serving.process.signal(Signal::KILL);
    wait_until("its death", || factory.serving.process.has_ended());
    factory.serving = factory.machine.serve();
    drop(hold);

    factory.sees("the news", |it| was_told(it, &job, "Merged and deployed."));
    assert_eq!(site.traffic(), "20 Hello, world");
    assert_eq!(
        site.journal(),
        "start 0, shift 10, verify 10, shift 50, verify 50, shift 100, verify 100, promote 100"
    );
}

fn a_bad_change_is_rolled_back(factory: &mut Factory<'_>, site: &Site) {
    site.forget_journal();
    let hold = site.hold_verification();
    let (gitea, job) = (factory.gitea, factory.approves(&BAD));
    factory.sees("a tenth of traffic", |_| site.traffic() == "2 Broken | 18 Hello, world");
    factory.sees("the issue closed", |_| gitea.is_done(&job.ticket));
    factory.machine.reviewer_approves();
    drop(hold);

    factory.reaches(&job, "rolled_back");
    factory.gate_says(&job, "Merged by the gate");
    assert_eq!(site.journal(), "start 0, shift 10, verify 10, rollback 0");
    factory.sees("all traffic back", |_| site.traffic() == "20 Hello, world");
    assert_eq!(factory.record(), (0, false));
    factory.sees("the issue reopened", |_| !gitea.is_done(&job.ticket));
    for evidence in ["was rolled back", "`verify` at 10% exited with status 22", "error: 500"] {
        factory.sees(evidence, |it| was_told(it, &job, evidence));
    }

    let merge = factory.issue(&job)["mergeCommit"].as_str().unwrap().to_owned();
    let revert = Job { key: format!("{}-revert-{}", job.key, &merge[..7]), ticket: String::new() };
    factory.gate_says(&revert, "Needs the approval of member");
    let pull = factory.pull(&revert);
    assert!(pull.open && !pull.draft && pull.title == "Revert: Add cheer");
    let on_branch = |path| gitea.read(&pull.branch, path);
    assert_eq!(on_branch(greeter::SCRIPT).unwrap().trim_end(), GOOD.content);
    assert_eq!(on_branch("tests/cheer_test.sh"), None);
    assert_eq!(on_branch("tests/default_test.sh").unwrap(), GOOD.test);
}

fn was_told(factory: &Factory<'_>, job: &Job, text: &str) -> bool {
    factory.gitea.said(&job.ticket).iter().any(|said| said.contains(text))
}
