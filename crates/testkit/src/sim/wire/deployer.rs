//! A deployer whose steps take a while, and may fail.

use async_trait::async_trait;
use lightsout_core::landing::Stride;
use lightsout_core::{CommitSha, Issue, Target};
use lightsout_orchestrator::ports::{DeployStep, Deployer, Deploying, PortResult};

use super::Wire;
use crate::sim::dice::seconds;

impl Wire {
    async fn stride(&self, issue: &Issue, success: Stride) -> PortResult<Deploying> {
        self.reach("deployer", "take a step", &issue.key, async {
            Ok(if self.sim.dice.one_in(3) {
                Deploying::AskAgainIn(seconds(5))
            } else if self.sim.dice.one_in(4) {
                Deploying::Answered(Stride::Failed("errors rose".to_owned()))
            } else {
                Deploying::Answered(success)
            })
        })
        .await
    }
}

#[async_trait]
impl Deployer for Wire {
    fn serves(&self, _: &Target) -> bool {
        self.sim.plan.deploys
    }

    async fn advance(&self, step: &DeployStep<'_>) -> PortResult<Deploying> {
        let success = if step.number == 0 { Stride::Next("half".to_owned()) } else { Stride::Done };
        self.stride(step.issue, success).await
    }

    async fn roll_back(&self, issue: &Issue, _: &CommitSha) -> PortResult<Deploying> {
        self.stride(issue, Stride::Done).await
    }
}
