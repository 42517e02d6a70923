//! The worker and its orchestrator, on good days and bad.

use std::time::Duration;

use axum::http::StatusCode;
use lightsout_core::protocol::{
    Activity, CLAIM_PATH, Duty, FailureKind, GRANT_PATH, PROGRESS_PATH, RESULT_PATH, Stage,
};
use lightsout_testkit::model::Reply;
use lightsout_worker::WorkerError;
use serde_json::json;
use tokio::net::TcpListener;

use crate::orchestrator::Orchestrator;
use crate::scene::{BUILD_FEATURE, MODEL_KEY, Scene, built};

fn launch(
    scene: &Scene,
    replies: impl IntoIterator<Item = Reply>,
) -> impl Future<Output = Result<(), WorkerError>> {
    scene.script_build(replies);
    scene.launch(Duty::Implement { spec: None, feedback: Vec::new() })
}

fn is_sleeping(orchestrator: &Orchestrator) -> bool {
    let sleeps = |activity: &Activity| match activity {
        Activity::ToolCall { subject, .. } => subject.starts_with("sleep"),
        _ => false,
    };
    orchestrator.activities().iter().any(sleeps)
}

#[tokio::test]
async fn every_call_is_repeated_unchanged_while_the_orchestrator_is_down() {
    let mut scene = Scene::new();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    scene.api = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, scene.orchestrator.router()).into_future());
    let paths = [CLAIM_PATH, PROGRESS_PATH, GRANT_PATH, RESULT_PATH];
    let worker = launch(&scene, [Reply::bash(BUILD_FEATURE), built()]);
    scene.orchestrator.record().trouble = paths.map(|path| (path, StatusCode::BAD_GATEWAY)).into();

    worker.await.unwrap();

    scene.outcome().build();
    let record = scene.orchestrator.record();
    for path in paths {
        let calls: Vec<_> = record.calls.iter().filter(|(called, _)| called == path).collect();
        assert_eq!(calls[0], calls[1]);
    }
    assert!(record.progress.iter().zip(0..).all(|(progress, count)| progress.sequence == count));
    assert_eq!(record.calls.last().unwrap().0, RESULT_PATH);
    let spend = record.report.as_ref().unwrap().spend;
    assert_eq!((spend.turns, record.progress.last().unwrap().spend), (4, spend));
}

#[tokio::test]
async fn a_refused_claim_ends_the_worker() {
    let scene = Scene::new();
    let worker = launch(&scene, []);
    scene.orchestrator.record().trouble.push((CLAIM_PATH, StatusCode::UNAUTHORIZED));
    assert!(matches!(worker.await, Err(WorkerError::Refused(_))));
    assert_eq!(scene.orchestrator.record().calls.len(), 1);
}

#[tokio::test]
async fn a_heartbeat_carries_the_stop_into_a_long_command() {
    let scene = Scene::new();
    let worker = launch(&scene, [Reply::bash("sleep 600")]);
    let stop = async {
        scene.orchestrator.until(is_sleeping).await;
        scene.orchestrator.record().trouble.push((PROGRESS_PATH, StatusCode::CONFLICT));
    };

    let (ended, ()) = tokio::join!(worker, stop);

    assert!(matches!(ended, Err(WorkerError::Refused(_))), "{ended:?}");
    assert!(scene.orchestrator.record().report.is_none() && !scene.scratch().exists());
}

#[tokio::test]
async fn dropping_the_worker_leaves_nothing_behind() {
    let scene = Scene::new();
    tokio::select! {
        ended = launch(&scene, [Reply::bash("sleep 600")]) => panic!("{ended:?}"),
        () = scene.orchestrator.until(is_sleeping) => {}
    }
    assert!(!scene.scratch().exists());
}

#[tokio::test]
async fn nothing_is_pushed_without_a_grant() {
    let scene = Scene::new();
    let worker = launch(&scene, [Reply::bash(BUILD_FEATURE), built()]);
    scene.orchestrator.record().trouble.push((GRANT_PATH, StatusCode::CONFLICT));
    worker.await.unwrap();
    assert_eq!((scene.outcome().failure().stage, scene.origin.head()), (Stage::Push, None));
}

#[tokio::test]
async fn a_branch_that_moves_during_the_task_is_not_overwritten() {
    for grant_refused in [false, true] {
        let scene = Scene::new();
        let (answer, held) = built().hold();
        let worker = launch(&scene, [Reply::bash(BUILD_FEATURE), answer]);
        let refusal = grant_refused.then_some((GRANT_PATH, StatusCode::CONFLICT));
        scene.orchestrator.record().trouble.extend(refusal);
        let owner = async {
            held.reached().await;
            scene.origin.sh("git branch factory/LO-1");
            held.release();
        };

        tokio::join!(worker, owner).0.unwrap();

        let failure = scene.outcome().failure();
        assert_eq!((failure.stage, failure.kind), (Stage::Push, FailureKind::BranchMoved));
        assert_eq!(scene.branch_changes(), "");
    }
}

#[tokio::test]
async fn running_out_of_time_names_the_stage() {
    let mut scene = Scene::new();
    scene.time = Duration::from_secs(4);
    scene.add_setup("sleep 600");
    let failure = scene.run(Duty::Spec { earlier: None, feedback: Vec::new() }).await.failure();
    assert_eq!((failure.stage, failure.kind), (Stage::Setup, FailureKind::Exhausted));
}

#[tokio::test]
async fn no_key_is_sent_or_committed() {
    let scene = Scene::new();
    scene.model.script("implement/plan", [Reply::text(format!("Use {MODEL_KEY}."))]);
    let answer = Reply::json(json!({ "summary": MODEL_KEY, "limitations": [] }));
    let line = format!("{BUILD_FEATURE}; echo {MODEL_KEY}");
    scene.model.script("implement/build", [Reply::bash(&line), answer]);

    let build = scene.run(Duty::Implement { spec: None, feedback: Vec::new() }).await.build();

    assert_eq!(build.output.summary, "[redacted]");
    assert_eq!(scene.origin.sh("git show factory/LO-1:intent/LO-1/plan.md"), "Use [redacted].");
    assert!(scene.orchestrator.record().calls.iter().all(|(_, body)| !body.contains(MODEL_KEY)));
}
