//! People's requests and red CI, as spec and the implementer hear of them.

use insta::assert_snapshot;
use lightsout_core::Place;
use lightsout_core::output::{Dispute, DisputeKind};
use lightsout_core::protocol::{Duty, FailedJob, Feedback};
use lightsout_testkit::model::Reply;

use crate::scene::{BUILD_FEATURE, Scene, built, disputed, specified};
use crate::triage::{on_line, remark};

#[tokio::test]
async fn a_request_needs_a_change_or_a_dispute() {
    let scene = Scene::new();
    scene.quick(BUILD_FEATURE).await.build();
    let requests = [Feedback::Requests(vec![
        remark("ana", on_line("greet.sh", 2), "Use awk."),
        remark("bo", Place::PullRequest, "Mention it in the README."),
    ])];

    let failure = scene.implement(None, &requests, [built()]).await.failure();
    assert_eq!(failure.message, "the agent neither changed anything nor disputed anything");
    assert_snapshot!(scene.section("implement/plan", "Requests on the pull request"), @"
    These comments are among the additions above, and are not dealt with yet. Do what each asks, or dispute it as a `finding` if it is mistaken or needs a protected path. Line numbers may have moved since. Your `summary` is posted as the reply: describe the whole change as always, then add a sentence on what you did about each request.

    ```
    ana, on line 2 of greet.sh:

    Use awk.
    ```

    ```
    bo, on the pull request:

    Mention it in the README.
    ```
    ");

    let (subject, reason) = ("Use awk.".into(), "It is not installed.".into());
    let dispute = Dispute { kind: DisputeKind::Finding, subject, reason };
    let build = scene.implement(None, &requests, [disputed(&dispute)]).await.build();
    assert_eq!(build.output.disputes, [dispute]);
}

#[tokio::test]
async fn spec_is_asked_to_change_only_what_is_its_own() {
    let scene = Scene::new();
    let request = remark("ana", on_line("intent/LO-1/spec.md", 1), "Cover empty names.");
    scene.model.script("spec/spec", [Reply::read("greet.sh"), specified(None)]);

    let feedback = vec![Feedback::Requests(vec![request])];
    scene.run(Duty::Spec { earlier: None, feedback }).await.spec();

    assert_snapshot!(scene.section("spec/spec", "Requests on the pull request"), @"
    These comments are among the additions above, and are not dealt with yet. Bring the spec and the tests into line with them, and leave the rest of the code to the builder. If one is unclear or cannot be met, ask a question. Your `summary` is posted as the reply, so end it with a sentence on what you did about each.

    ```
    ana, on line 1 of intent/LO-1/spec.md:

    Cover empty names.
    ```
    ");
}

#[tokio::test]
async fn each_failed_job_comes_with_its_log_or_says_that_it_has_none() {
    let scene = Scene::new();
    let job = |name: &str, log: &str| FailedJob { name: name.into(), log_tail: log.into() };
    let red = Feedback::RedCi(vec![job("lint", "greet.sh:2: too long\n"), job("preview", "")]);

    scene.implement(None, &[red], [Reply::bash(BUILD_FEATURE), built()]).await.build();

    assert_snapshot!(scene.section("implement/plan", "Failed CI jobs"), @"
    CI failed on this branch. Here is each failed job with the end of its log. CI may run more than the factory's checks do, so read the job's configuration, reproduce the failure where you can, and fix its cause. If the change is not the cause, or the remedy lies in a protected path, dispute the job as a `finding` and say why.

    ```
    Job: lint

    greet.sh:2: too long
    ```

    ```
    Job: preview

    (No log is available.)
    ```
    ");
}
