//! What the orchestrator relies on in a deployer.

use std::sync::Arc;

use lightsout_core::landing::Stride;
use lightsout_core::{CommitSha, Issue, Target, Timestamp};
use lightsout_orchestrator::ports::{DeployStep, Deployer, Deploying};
use tokio::runtime::Runtime;

use super::built_issue;
use crate::cli::wait_until;
use crate::world::sha;

/// What becomes of a release.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Works,
    Fails { saying: &'static str },
    NeverEnds,
}

/// `connect` gives a deployer as a factory that has just started would have it. It serves `trunk` of
/// `repo`, and can roll back.
pub fn deployer(repo: &str, connect: impl Fn(Fate) -> Arc<dyn Deployer>) {
    let mut good = RollingOut::new(repo, 1);
    let elsewhere = Target { repo: format!("{repo}-docs"), ..good.issue.target.clone() };
    assert!(connect(Fate::Works).serves(&good.issue.target));
    assert!(!connect(Fate::Works).serves(&elsewhere));
    assert_eq!(good.finish(|| connect(Fate::Works)), Stride::Done);

    let (mut bad, saying) = (RollingOut::new(repo, 2), "half of all requests fail");
    let failing = || connect(Fate::Fails { saying });
    assert!(matches!(bad.finish(failing), Stride::Failed(evidence) if evidence.contains(saying)));
    assert_eq!([(); 2].map(|()| bad.roll_back(&*failing())), [Stride::Done, Stride::Done]);

    let stuck = RollingOut::new(repo, 3).finish(|| connect(Fate::NeverEnds));
    assert!(matches!(stuck, Stride::Failed(_) | Stride::Unknown(_)));

    let mut side = RollingOut::new(repo, 4);
    "experiment".clone_into(&mut side.issue.target.base);
    if connect(Fate::Works).serves(&side.issue.target) {
        assert!(matches!(side.finish(|| connect(Fate::Works)), Stride::Unknown(_)));
    }
}

/// The orchestrator's side of one rollout, on a clock that jumps over every wait.
pub struct RollingOut {
    pub issue: Issue,
    pub commit: CommitSha,
    pub now: Timestamp,
    number: u32,
    since: Timestamp,
    runtime: Runtime,
}

impl RollingOut {
    pub fn new(repo: &str, merge: u64) -> Self {
        let (commit, now) = (sha(merge), Timestamp::default());
        let issue = built_issue(&format!("WEB-{merge}"), repo, &commit);
        Self { issue, commit, now, number: 0, since: now, runtime: Runtime::new().unwrap() }
    }

    /// Asks once about the current step.
    pub fn ask(&self, deployer: &dyn Deployer) -> Deploying {
        let Self { issue, commit, .. } = self;
        let step =
            DeployStep { issue, commit, number: self.number, since: self.since, now: self.now };
        self.runtime.block_on(deployer.advance(&step)).unwrap()
    }

    /// Sees the current step to its end, with a restart before each call and the answer lost once.
    pub fn step(&mut self, connect: impl Fn() -> Arc<dyn Deployer>) -> Stride {
        let answer = answered(|| {
            let answer = self.ask(&*connect());
            if let Deploying::AskAgainIn(wait) = answer {
                assert!(!wait.is_zero());
                self.now = self.now + wait;
            }
            answer
        });
        assert_eq!(self.ask(&*connect()), Deploying::Answered(answer.clone()));
        if let Stride::Next(_) = answer {
            (self.number, self.since) = (self.number + 1, self.now);
        }
        answer
    }

    pub fn finish(&mut self, connect: impl Fn() -> Arc<dyn Deployer>) -> Stride {
        loop {
            match self.step(&connect) {
                Stride::Next(_) => {}
                last => return last,
            }
        }
    }

    pub fn roll_back(&self, deployer: &dyn Deployer) -> Stride {
        answered(|| self.runtime.block_on(deployer.roll_back(&self.issue, &self.commit)).unwrap())
    }
}

fn answered(mut ask: impl FnMut() -> Deploying) -> Stride {
    let mut answer = None;
    wait_until("the deployer's answer", || {
        if let Deploying::Answered(stride) = ask() {
            answer = Some(stride);
        }
        answer.is_some()
    });
    answer.unwrap()
}
