//! Following the forge's own pipeline.

use std::time::Duration;

use insta::assert_debug_snapshot;
use lightsout_core::landing::Stride;
use lightsout_orchestrator::ports::{Deploying, Deployment, PortError};
use lightsout_testkit::conformance::{self, Fate, RollingOut};
use lightsout_testkit::world::Fault;

use super::{Production, REPO};

const FOLLOW: &str = "follow = 'production'\ntimeout = '1m'";

impl Production {
    fn pipeline_says(&self, deployment: Deployment) {
        self.forge.facts().deployment = Some(deployment);
    }

    fn forge_fails(&self, times: usize, error: &PortError) {
        let faults = (0..times).map(|_| Fault::Fails(error.clone()));
        self.forge.facts().faults.insert("forge", faults.collect());
    }
}

#[test]
fn it_conforms() {
    let production = Production { base: None, ..Production::new() };
    conformance::deployer(REPO, |fate| {
        production.pipeline_says(match fate {
            Fate::Works => Deployment::Succeeded,
            Fate::Fails { saying } => Deployment::Failed(saying.to_owned()),
            Fate::NeverEnds => Deployment::Pending,
        });
        production.connect(&format!("{FOLLOW}\nrollback = 'true'"))
    });
}

#[test]
fn only_the_pipelines_own_word_is_a_failure() {
    let production = Production::new();
    let outcome = || RollingOut::new(REPO, 1).finish(|| production.connect(FOLLOW));
    let silent = outcome();
    production.pipeline_says(Deployment::Abandoned);
    let abandoned = outcome();
    production.forge_fails(100, &PortError::Refused("the token has expired".to_owned()));
    assert_debug_snapshot!([silent, abandoned, outcome()], @r#"
    [
        Unknown(
            "`production` did not finish within 1m; check that `follow` names an environment or a CI job, and that `timeout` is long enough",
        ),
        Unknown(
            "`production` was skipped or cancelled",
        ),
        Unknown(
            "the forge could not be asked: the token has expired",
        ),
    ]
    "#);
}

#[test]
fn an_outage_is_sat_out_and_a_result_counts_however_late_it_is_read() {
    let (production, mut rollout) = (Production::new(), RollingOut::new(REPO, 1));
    let (deployer, pause) = (production.connect(FOLLOW), Duration::from_secs(45));
    production.forge_fails(1, &PortError::Throttled(pause));
    assert_eq!(rollout.ask(&*deployer), Deploying::AskAgainIn(pause));
    production.forge_fails(1, &PortError::Unavailable("502".to_owned()));
    assert!(matches!(rollout.ask(&*deployer), Deploying::AskAgainIn(_)));

    production.pipeline_says(Deployment::Succeeded);
    rollout.now = rollout.now + pause * 100;
    assert_eq!(rollout.ask(&*deployer), Deploying::Answered(Stride::Done));
}

#[test]
fn without_a_command_it_does_not_claim_to_have_rolled_back() {
    let answer = RollingOut::new(REPO, 1).roll_back(&*Production::new().connect(FOLLOW));
    assert!(matches!(answer, Stride::Failed(why) if why.contains("undo it by hand")));
}
