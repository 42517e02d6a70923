//! What merges itself, what waits for a person, and what must never land.

use lightsout_testkit::cli::{greeter, output_of};
use lightsout_testkit::gitea::MEMBER;
use lightsout_testkit::rig::{Delivery, ForgeRig, Rig, TrackerRig};
use serde_json::Value;

use super::{Change, Factory, Job, clone, machine, repository};

fn once_autonomy_is_earned(story: impl FnOnce(&mut Factory<'_>)) {
    let gitea = repository(&[]);
    let machine = machine(&gitea, Delivery::Webhooks, "");
    let mut factory = Factory::start(&gitea, &machine);
    gitea.send_webhooks_to(&factory.serving.url);
    factory.earns_autonomy();
    story(&mut factory);
    factory.has_nothing_undone();
}

#[test]
#[ignore = "scripts/test gate"]
fn a_class_earns_its_autonomy_uses_it_and_loses_it() {
    once_autonomy_is_earned(|factory| {
        let merged = the_next_change_merges_itself(factory);
        class_3_waits_for_its_approver(factory);
        a_revert_by_hand_passes_the_gate_and_demotes_the_class(factory, &merged);

        let next = factory.approves_a_script("four");
        factory.gate_says(&next, "class 1 has not yet earned");
        assert!(factory.pull(&next).open);
    });
}

fn the_next_change_merges_itself(factory: &mut Factory<'_>) -> Job {
    let (gitea, job) = (factory.gitea, factory.approves_a_script("three"));
    factory.gate_says(&job, "Merged by the gate");
    assert_eq!(gitea.read("trunk", "three.sh").unwrap(), "echo three\n");
    factory.sees("the issue closed", |_| gitea.is_done(&job.ticket));
    let branch = format!("factory/{}", job.key);
    let branches = || gitea.admin("GET branches", Value::Null).to_string();
    factory.sees("the branch gone", |_| !branches().contains(&format!(r#""name":"{branch}""#)));
    assert!(branches().contains(r#""name":"trunk""#));
    assert_eq!(factory.record(), (2, true));
    job
}

fn class_3_waits_for_its_approver(factory: &mut Factory<'_>) {
    let login = Change {
        name: "entry",
        path: "login.sh",
        content: "echo in",
        test: "sh login.sh | grep in\n",
    };
    let (gitea, job) = (factory.gitea, factory.approves(&login));
    factory.gate_says(&job, "class 3 never merges itself");
    let pull = factory.pull(&job);
    factory.shows(&pull, false, "Needs the approval of member");
    assert_eq!(factory.issue(&job)["risk"], 3);
    assert!(!gitea.try_merge(&pull.id));

    gitea.approve(&pull.id);
    factory.shows(&pull, true, "member approved it");
    assert!(factory.pull(&job).open);
    gitea.merge(&pull.id);
    factory.reaches(&job, "merged");
}

fn a_revert_by_hand_passes_the_gate_and_demotes_the_class(factory: &Factory<'_>, job: &Job) {
    let Factory { gitea, machine, .. } = factory;
    let merge = factory.issue(job)["mergeCommit"].as_str().unwrap().to_owned();
    let git = |line: &str| output_of(machine.command("git").args(line.split(' ')));
    clone(gitea, &machine.folder);
    git(&format!(
        "-c user.name={MEMBER} -c user.email=m@example.test revert --no-edit -m 1 {merge}"
    ));
    git("push origin HEAD:undo");

    gitea.merge(&gitea.open_pull("undo"));
    assert_eq!(gitea.read("trunk", "three.sh"), None);
    factory.sees("the demotion", |it| it.record() == (0, false));
    assert_eq!(factory.standing()["setbacks"][0]["issue"], job.key);
}

#[test]
#[ignore = "scripts/test gate"]
fn nothing_lands_that_was_not_reviewed_and_green_as_it_stands() {
    once_autonomy_is_earned(|factory| {
        a_push_between_approval_and_merge_stops_it(factory);
        two_changes_that_fail_together_never_both_land(factory);
    });
}

/// A pause holds approved changes just short of the merge.
fn approve_all(factory: &mut Factory<'_>, changes: &[Change<'_>]) -> Vec<Job> {
    let built: Vec<_> = changes.iter().map(|change| factory.builds(change)).collect();
    factory.machine.lightsout(&["pause"]).exits(0);
    for (job, review) in &built {
        review.release();
        factory.gate_says(job, "the factory is paused");
    }
    built.into_iter().map(|(job, _)| job).collect()
}

fn a_push_between_approval_and_merge_stops_it(factory: &mut Factory<'_>) {
    let wave = Change {
        name: "wave",
        path: "wave.sh",
        content: "echo o/",
        test: "sh wave.sh | grep o/\n",
    };
    let job = approve_all(factory, &[wave]).remove(0);
    let Factory { gitea, machine, .. } = *factory;
    let approved = factory.pull(&job);
    machine.reviewer_finds("decision", "extra.sh", "Nobody asked for this.");

    gitea.commit(&approved.branch, &[("extra.sh", "echo unreviewed\n")]);
    machine.lightsout(&["resume"]).exits(0);
    factory.reaches(&job, "escalated");
    assert!(!gitea.try_merge(&approved.id));
    assert_eq!([gitea.read("trunk", "wave.sh"), gitea.read("trunk", "extra.sh")], [None, None]);
}

fn two_changes_that_fail_together_never_both_land(factory: &mut Factory<'_>) {
    let shout = Change {
        name: "shout",
        path: "shout.sh",
        content: "sh greet.sh $1 | tr a-z A-Z",
        test: "sh shout.sh Ada | grep -x 'HELLO, ADA'\n",
    };
    let cheer = Change {
        name: "cheer",
        path: greeter::SCRIPT,
        content: r#"echo "Hello, $1!""#,
        test: "sh greet.sh Ada | grep 'Ada!'\n",
    };
    let jobs = approve_all(factory, &[shout, cheer]);
    let Factory { gitea, machine, .. } = *factory;
    let mending = machine.implementer_stalls();
    machine.lightsout(&["resume"]).exits(0);

    factory.sees("the second change going back", |_| mending.is_reached());
    assert!(machine.shown_to("implement/plan").contains("tests/shout_test.sh fails"));
    let waiting: Vec<_> = jobs.iter().map(|job| factory.pull(job)).filter(|it| it.open).collect();
    assert_eq!(waiting.len(), 1);
    factory.shows(&waiting[0], false, "still at work");
    assert!(!gitea.try_merge(&waiting[0].id));
    let cheers = gitea.read("trunk", greeter::SCRIPT).unwrap().contains('!');
    assert_ne!(cheers, gitea.read("trunk", "shout.sh").is_some());
}
