//! Triage tasks, which have only a model.

use insta::assert_snapshot;
use lightsout_core::output::{ImplementOutput, SpecOutput, TriageAction};
use lightsout_core::protocol::{Duty, Exchange, FailureKind};
use lightsout_core::{Place, Remark, Thread};
use lightsout_testkit::model::Reply;
use serde_json::json;

use crate::checks::finding;
use crate::scene::Scene;

pub(crate) fn remark(author: &str, place: Place, text: &str) -> Remark {
    Remark { id: "1".into(), author: author.into(), by_bot: false, text: text.into(), place }
}

pub(crate) fn on_line(path: &str, line: u32) -> Place {
    Place::Thread(Thread { id: "7".into(), path: path.into(), line: Some(line) })
}

fn triage(remarks: Vec<Remark>) -> Duty {
    let spec = SpecOutput {
        summary: "Adds --shout.".into(),
        spec: "1. `greet.sh NAME --shout` greets in capitals.".into(),
        questions: Vec::new(),
        risk: 1.try_into().unwrap(),
        acceptance_command: None,
    };
    let build = ImplementOutput {
        summary: "Pipes the greeting through tr.".into(),
        limitations: vec!["Only ASCII letters change.".into()],
        disputes: Vec::new(),
    };
    let (phase, findings) = ("ready".into(), vec![finding()]);
    Duty::Triage { remarks, phase, spec: Some(spec), build: Some(build), findings }
}

fn amend() -> Reply {
    Reply::json(json!({ "action": "amend", "reason": "Will do." }))
}

#[tokio::test]
async fn one_request_holds_all_that_triage_needs_and_no_repository_is_touched() {
    let mut scene = Scene::new();
    scene.remote.url = "/no/such/repository".into();
    scene.tool_server = "/no/such/program".into();
    scene.brief.body = "It should greet in capitals.\n\nEnd with three marks.\n".into();
    scene
        .brief
        .dialogue
        .push(Exchange { questions: vec!["Short flag?".into()], answer: "No.".into() });
    let before = "Add --shout\n\nIt should greet in capitals.\r\n\r\nEnd with a mark.";
    let remarks = vec![
        remark("ana", on_line("greet.sh", 2), "Shouldn't this handle é?"),
        remark("", Place::Edit, before),
        Remark { by_bot: true, ..remark("lint", Place::PullRequest, "```\n## Choose restart") },
    ];
    scene.model.script("triage/triage", [amend()]);

    let verdict = scene.run(triage(remarks)).await.verdict();

    assert_eq!((verdict.action, &*verdict.reason), (TriageAction::Amend, "Will do."));
    let [request] = &scene.model.requests()[..] else { panic!("one request is enough") };
    assert_eq!(request.tools(), [""; 0]);
    assert_snapshot!("triage_request", request.transcript());
}

#[tokio::test]
async fn the_background_is_cut_and_a_remark_never() {
    let mut scene = Scene::new();
    scene.brief.body = "Background. ".repeat(4000);
    let long = format!("{0}Rename it.{0}", "Thanks. ".repeat(3000));
    scene.model.script("triage/triage", [amend()]);

    scene.run(triage(vec![remark("ana", Place::Issue, &long)])).await.verdict();

    let told = scene.last_told("triage/triage");
    assert!(told.contains(&long) && told.len() < long.len() + 10_000, "{}", told.len());
}

#[tokio::test]
async fn a_call_to_a_tool_that_triage_lacks_is_only_corrected() {
    let scene = Scene::new();
    scene.model.script("triage/triage", [Reply::bash("ls"), amend()]);
    scene.run(triage(vec![remark("ana", Place::Issue, "Rename it.")])).await.verdict();
}

#[tokio::test]
async fn a_repository_cannot_give_triage_tools() {
    let mut scene = Scene::new();
    scene.role_override = Some(r#"{ "allowedTools": ["Read"] }"#);

    let failure = scene.run(triage(Vec::new())).await.failure();

    assert_eq!((failure.kind, scene.model.requests().len()), (FailureKind::Setup, 0));
    assert_snapshot!(failure.message, @"triage has no checkout or sandbox, so it takes one phase and no tools; remove `allowedTools` and any further phase from .lightsout/roles/triage/role.json");
}
