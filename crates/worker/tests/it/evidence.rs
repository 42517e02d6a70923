//! What the merge gate is told of a branch, and what happens when spec's tests have left it.

use insta::assert_snapshot;
use lightsout_core::protocol::{FailureKind, Feedback};
use lightsout_testkit::model::Reply;

use crate::origin::BRANCH;
use crate::review::review;
use crate::scene::{BUILD_FEATURE, Scene, WRITE_TEST, built, specified};

const PUSHED: &[Feedback] = &[Feedback::NewCommits];

#[tokio::test]
async fn only_the_factory_s_own_markdown_is_left_out_and_a_merge_keeps_the_fingerprint() {
    let scene = Scene::new();
    let spec = scene.good_spec().await;
    let replies = [Reply::bash(BUILD_FEATURE), built()];
    let build = scene.implement(Some(&spec), &[], replies).await.build();
    let fingerprint = build.evidence.fingerprint.clone();
    assert!(build.evidence.is_whole);

    review(&scene, Some(spec.clone()), build, "grep -rh '' /lightsout/inputs").await;
    assert!(scene.last_tool_result().contains("greet.sh +1 -1"));
    assert!(!scene.model.requests().pop().unwrap().transcript().contains(&fingerprint));

    scene.owner_commits("trunk", "Explain", "sed -i '1i # Greets.' greet.sh");
    let (_, merged) = scene.catch_up(Some(&spec), &[Feedback::Conflict]).await.caught_up();
    assert_eq!(merged.fingerprint, fingerprint);

    scene.owner_commits(BRANCH, "Add", "touch intent/LO-1/CLAUDE.md intent/LO-1/conftest.py");
    let (_, evidence) = scene.catch_up(Some(&spec), PUSHED).await.caught_up();
    assert_ne!(evidence.fingerprint, fingerprint);
    assert_eq!(
        evidence.changes.iter().map(|change| &change.path).collect::<Vec<_>>(),
        ["greet.sh", "intent/LO-1/CLAUDE.md", "intent/LO-1/conftest.py", "tests/shout_test.sh"]
    );
}

#[tokio::test]
async fn a_force_push_that_drops_the_tests_goes_to_a_person_before_any_model() {
    let scene = Scene::new();
    let spec = scene.good_spec().await;
    let with_tests = scene.origin.head().unwrap();
    scene.origin.sh(&format!("git branch -f {BRANCH} trunk"));
    scene.owner_commits(BRANCH, "Do it myself", BUILD_FEATURE);

    for feedback in [&[], PUSHED] {
        let failure = scene.catch_up(Some(&spec), feedback).await.failure();
        assert_eq!(failure.kind, FailureKind::Setup);
        insta::allow_duplicates! {
            assert_snapshot!(failure.message, @"The acceptance command cannot pass, because factory/LO-1 no longer has `tests/shout_test.sh`, which only spec may write. Put what is missing back, push and retry, or restart the issue.");
        }
    }

    scene.owner_commits(BRANCH, "Put them back", &format!("git checkout -q {with_tests} tests"));
    scene.catch_up(Some(&spec), PUSHED).await.caught_up();
}

#[tokio::test]
async fn a_person_may_drop_a_test_file_that_the_command_can_do_without() {
    let scene = Scene::new();
    let write = format!(
        "{WRITE_TEST}; echo : > tests/words.sh; echo false > tests/shout_twice.sh
         sed -i '1i . tests/words.sh' tests/shout_test.sh"
    );
    let answer = || specified(Some("for test in tests/shout*; do sh $test || exit 1; done"));
    let spec = scene.spec([Reply::bash(&write), answer(), answer()]).await.spec();

    scene.owner_commits(BRANCH, "Drop a test", "rm tests/shout_twice.sh");
    let build = scene.implement(Some(&spec), &[], [Reply::bash(BUILD_FEATURE), built()]).await;
    assert_eq!(
        build.build().evidence.warnings,
        ["Written by spec, but no longer on the branch: `tests/shout_twice.sh`"]
    );

    scene.owner_commits(BRANCH, "Drop a helper", "rm tests/words.sh");
    let failure = scene.catch_up(Some(&spec), PUSHED).await.failure();
    assert!(failure.message.contains("`tests/words.sh`, which only spec"), "{failure}");
}
