//! What setup and checks leave behind: never a cause of green, never a reason to lose work.

use lightsout_core::protocol::{Duty, FailureKind};
use lightsout_testkit::model::Reply;

use crate::scene::{BUILD_FEATURE, Scene, WRITE_TEST, built, specified};

const BUILD: &str = "mkdir -p dist && cp src/* dist";

fn with_sources() -> Scene {
    let scene = Scene::new();
    let ignored = "deps/\ndist/\nlib/\nbuild/\n";
    scene.origin.commit(&[(".gitignore", ignored), ("src/util.sh", "echo one\n")]);
    scene
}

/// An implement task that does `line`, is sent back, and undoes it. Returns what it was told.
async fn sent_back(scene: &Scene, line: &str) -> String {
    let undo = format!("git checkout -q src; {BUILD_FEATURE}");
    let replies = [Reply::bash(line), built(), Reply::bash(&undo), built()];
    scene.implement(None, &[], replies).await.build();
    scene.last_told("implement/build")
}

#[tokio::test]
async fn what_a_check_built_on_the_base_does_not_stand_in_for_a_missing_file() {
    let mut scene = with_sources();
    scene.add_check("built", &format!("{BUILD} && sh dist/util.sh"));
    let told = sent_back(&scene, "mv src/util.sh src/helper.sh").await;
    assert!(told.contains("`built` failed"), "{told}");
}

#[tokio::test]
async fn what_setup_builds_is_built_again_from_each_commit() {
    let mut scene = with_sources();
    scene.add_setup(BUILD);
    scene.add_check("built", "sh dist/util.sh");
    let command = "cat dist/*; false";
    let add = Reply::bash("cat dist/util.sh && echo '# two' > src/a_test.sh");

    let spec = scene.spec([add, specified(Some(command)), specified(Some(command))]).await.spec();

    assert_eq!(spec.red_run.unwrap().output, "# two\necho one\n[exit status 1]");
    for line in ["echo false > src/util.sh", "rm src/util.sh"] {
        assert!(sent_back(&scene, line).await.contains("`built` failed"), "{line}");
    }
}

#[tokio::test]
async fn dependencies_and_caches_stay_and_cost_no_second_setup() {
    let mut scene = Scene::new();
    scene.add_setup(
        "mkdir -p node_modules/a target a.egg-info; git init -q cloned
         touch node_modules/a/i target/CACHEDIR.TAG a.egg-info/PKG-INFO Cargo.lock",
    );
    scene.add_check("litter", "mkdir -p out/a empty; touch out/a/b tests/a.o a.tsbuildinfo");

    scene.quick(&format!("git ls-files -o --directory; {BUILD_FEATURE}")).await.build();

    let kept = "Cargo.lock\na.egg-info/\ncloned/\ndeps/\nnode_modules/\ntarget/";
    assert_eq!(scene.last_tool_result().trim(), kept);
    assert_eq!(scene.commands_run().iter().filter(|it| it.contains("cp deps")).count(), 1);
}

#[tokio::test]
async fn a_setup_that_must_be_repeated_and_cannot_be_costs_no_money() {
    let mut scene = Scene::new();
    scene.add_setup("mkdir ~/once && touch made");
    let failure = scene.run(Duty::Implement { spec: None, feedback: Vec::new() }).await.failure();
    assert_eq!(failure.kind, FailureKind::Setup);
    assert!(failure.message.contains("once, but not again"), "{failure}");
}

#[tokio::test]
async fn a_new_file_among_leftovers_is_committed_and_the_leftovers_are_not() {
    let mut scene = Scene::new();
    let check = "mkdir -p migrations data; date +%N | tee data/report > seed.txt";
    scene.add_check("prepare", check);
    let add = Reply::bash(&format!("{check}; touch migrations/001.sql data/fixture"));

    scene.implement(None, &[], [add, Reply::write("seed.txt", "Mine.\n"), built()]).await.build();

    let expected = "A data/fixture\nA intent/LO-1/plan.md\nA migrations/001.sql\nA seed.txt";
    assert_eq!(scene.branch_changes(), expected);
}

#[tokio::test]
async fn an_installed_file_does_not_become_source_when_it_is_no_longer_ignored() {
    let scene = Scene::new();
    let edit = Reply::edit("deps/words.sh", "Hello", "Hello; true");
    scene.implement(None, &[], [Reply::bash("rm .gitignore"), edit, built()]).await.build();
    assert_eq!(scene.branch_changes(), "D .gitignore\nA intent/LO-1/plan.md");
}

#[tokio::test]
async fn source_in_an_ignored_path_is_named_in_the_failure_and_the_evidence() {
    let scene = with_sources();
    let replies = [
        Reply::write("src/build/mod.sh", "true\n"),
        Reply::write("deps/patched.sh", "true\n"),
        Reply::bash("mkdir -p web/lib dist; touch web/lib/a.sh dist/a.sh; echo false > greet.sh"),
        built(),
        Reply::bash(&format!("git checkout greet.sh; {BUILD_FEATURE}")),
        built(),
    ];

    let evidence = scene.implement(None, &[], replies).await.build().evidence;

    let why = "Written, but not committed because a .gitignore covers them:";
    assert_eq!(evidence.warnings, [format!("{why} src/build/mod.sh, web/lib/a.sh")]);
    let told = scene.last_told("implement/build");
    assert!(told.contains(&format!("{why}\n\n```\nsrc/build/mod.sh\nweb/lib/a.sh\n```")), "{told}");
}

#[tokio::test]
async fn spec_may_run_what_rewrites_files_that_are_not_its_own() {
    let mut scene = Scene::new();
    scene.origin.commit(&[("a.txt", "a\n"), ("b.txt", "b\n"), ("package-lock.json", "{}\n")]);
    let (setup, check) = ("date +%N > a.txt", "rm b.txt; mkdir -p runs; mktemp runs/XXXXXX");
    scene.add_setup(setup);
    scene.add_check("messy", check);
    scene.quick("echo Mine. > a.txt").await.build();

    let line = format!("{WRITE_TEST}; {setup}; {check}; echo >> package-lock.json");
    scene.spec([Reply::bash(&line), specified(None)]).await.spec();

    let expected = "M a.txt\nA intent/LO-1/plan.md\nA intent/LO-1/spec.md\nA tests/shout_test.sh";
    assert_eq!(scene.branch_changes(), expected);
    assert_eq!(scene.origin.sh("git show factory/LO-1:a.txt"), "Mine.");
}
