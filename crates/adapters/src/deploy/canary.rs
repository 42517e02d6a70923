//! A canary's steps: start; shift, wait and verify at each percentage; promote.

use std::time::Duration;

use lightsout_core::landing::Stride;
use lightsout_orchestrator::ports::{DeployStep, Deploying, PortResult};
use serde::{Deserialize, Serialize};

use super::config::Canary;
use super::rollout::Rollout;

/// An incident that is reported during the wait rolls back this soon.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
enum Step {
    Start,
    Shift(u8),
    /// After the wait.
    Verify(u8),
    Promote,
}

impl Canary {
    fn plan(&self) -> Vec<Step> {
        let shares = self.percentages.iter().flat_map(|&it| [Step::Shift(it), Step::Verify(it)]);
        [Step::Start].into_iter().chain(shares).chain([Step::Promote]).collect()
    }

    pub(super) async fn advance(
        &self,
        rollout: &Rollout<'_>,
        step: &DeployStep<'_>,
    ) -> PortResult<Deploying> {
        // Steps are known by number, so new settings must not renumber those under way.
        let plan = rollout.keep_first(self.plan())?;
        let (name, command, percent, shown) = match plan.get(step.number as usize) {
            Some(Step::Start) => ("start", self.start.as_ref(), 0, "ready for traffic".to_owned()),
            Some(&Step::Shift(percent)) => {
                ("shift", Some(&self.shift), percent, format!("at {percent}% of traffic"))
            }
            Some(&Step::Verify(percent)) => {
                let left = (step.since + self.wait).since(step.now);
                if !left.is_zero() {
                    return Ok(Deploying::AskAgainIn(left.min(LONGEST_PAUSE)));
                }
                (
                    "verify",
                    Some(&self.verify),
                    percent,
                    format!("verified at {percent}% of traffic"),
                )
            }
            Some(Step::Promote) => ("promote", self.promote.as_ref(), 100, "promoted".to_owned()),
            // A step of its own, because until the last command's end is recorded it may be asked for.
            None => {
                rollout.clear();
                return Ok(Deploying::Answered(Stride::Done));
            }
        };
        match command {
            Some(command) => rollout.run(name, command, percent, Stride::Next(shown)).await,
            None => Ok(Deploying::Answered(Stride::Next(shown))),
        }
    }
}
