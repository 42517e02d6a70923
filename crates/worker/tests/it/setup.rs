//! Setup, the snapshot, and what a sandbox may reach.

use axum::Router;
use insta::assert_snapshot;
use lightsout_core::protocol::{Duty, FailureKind, Stage};
use lightsout_core::settings::RepoConfig;
use lightsout_testkit::model::Reply;
use tokio::net::TcpListener;

use crate::scene::{BUILD_FEATURE, Scene, built, statuses};

fn quick() -> Duty {
    Duty::Implement { spec: None, feedback: Vec::new() }
}

#[tokio::test]
async fn a_snapshot_is_reused_and_no_agent_leaves_a_mark_on_it() {
    let mut scene = Scene::new();
    let times_set_up =
        |scene: &Scene| scene.commands_run().iter().filter(|it| it.contains("cp deps")).count();
    scene.quick(&format!("{BUILD_FEATURE}; touch deps/mark ~/mark /tmp/mark")).await.build();
    assert_eq!(times_set_up(&scene), 1);

    scene.quick("find deps ~ /tmp -name mark | wc -l").await.build();
    assert_eq!((times_set_up(&scene), scene.last_tool_result().trim()), (0, "0"));

    scene.add_setup("true");
    scene.quick("true").await.build();
    assert_eq!(times_set_up(&scene), 1);
}

#[tokio::test]
async fn only_files_that_the_branch_changed_are_newer_than_the_build() {
    let mut scene = Scene::new();
    scene.add_check("build", "test -e deps/built || touch deps/built; find *.* -newer deps/built");
    let evidence = scene.quick(BUILD_FEATURE).await.build().evidence;
    assert_eq!(evidence.checks[0].output, "greet.sh");
}

#[tokio::test]
async fn failing_setup_is_reported_before_any_money_is_spent() {
    let mut scene = Scene::new();
    scene.add_setup("echo no such package; exit 3");

    let failure = scene.run(quick()).await.failure();

    assert_eq!(failure.kind, FailureKind::Setup);
    assert!(scene.model.requests().is_empty());
    assert_snapshot!(failure, @r"
    setup: The setup command `echo no such package; exit 3` does not work on the base branch:
    ```
    no such package
    [exit status 3]
    ```
    Install what it lacks, or commit other commands as `setup` in .lightsout/config.toml. They run in a sandbox, without root or your home folder.
    ");
}

#[tokio::test]
async fn a_check_whose_program_is_missing_is_a_broken_setup() {
    let mut scene = Scene::new();
    scene.add_check("lint", "no-such-linter");
    let failure = scene.run(quick()).await.failure();
    assert_eq!((failure.stage, failure.kind), (Stage::Baseline, FailureKind::Setup));
    assert!(failure.message.contains("no-such-linter: command not found"), "{failure}");
}

#[tokio::test]
async fn without_a_sandbox_nothing_runs() {
    let mut scene = Scene::new();
    scene.tool_server = "/bin/false".into();
    let failure = scene.run(quick()).await.failure();
    assert_eq!((failure.stage, failure.kind), (Stage::Sandbox, FailureKind::Setup));
    assert_eq!(scene.commands_run(), [""; 0]);
}

#[tokio::test]
async fn a_branch_cannot_choose_its_own_checks() {
    let mut scene = Scene::new();
    scene.config = RepoConfig::default();
    scene.quick(r#"echo '{"scripts": {"test": "true"}}' > package.json"#).await.build();
    assert_eq!(statuses(&scene.quick("true").await.build().evidence), "");
}

#[tokio::test]
async fn a_host_must_be_listed_and_a_refusal_says_where() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(async || "a package")).into_future());
    let mut scene = Scene::new();
    let fetch = format!("curl -sf --noproxy '' http://{address}/");

    scene.quick(&format!("{BUILD_FEATURE}; {fetch}")).await.build();
    assert!(scene.last_tool_result().contains("[network] allow"), "{}", scene.last_tool_result());

    scene.add_setup(&fetch);
    let failure = scene.run(quick()).await.failure();
    assert!(failure.message.contains("[network] allow"), "{failure}");

    scene.network.allow.push(address.to_string());
    scene.quick(&fetch).await.build();
    assert_eq!(scene.last_tool_result().trim(), "a package");
}

#[tokio::test]
async fn the_model_is_told_its_surroundings_and_the_base_s_guide() {
    let scene = Scene::new();
    let replies = [Reply::bash(BUILD_FEATURE), built()];
    scene.implement(None, &[], replies).await.build();

    let system = scene.requests("implement/plan")[0].system();
    let context = system[system.find("## Your sandbox").unwrap()..].lines();
    let (programs, rest): (Vec<_>, Vec<_>) = context.partition(|it| it.starts_with("- Installed"));
    assert!(programs[0].split("Missing").next().unwrap().contains("git"), "{programs:?}");
    assert_snapshot!("context", rest.join("\n"));
}
