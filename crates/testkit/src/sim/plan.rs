//! What a seed settles before anything runs: the limits, the repositories and the issues.

use std::collections::BTreeMap;

use lightsout_core::{IssueKey, Limits, Name, Timestamp, Usd};

use super::Dice;
use super::dice::seconds;
use crate::world::{BASE, Outside, key, sha};

const A_MIDNIGHT_IN_2030: u64 = 1_893_542_400_000;
const SECOND_REVIEWER: &str = "security";

#[derive(Debug)]
pub(super) struct Plan {
    /// Shortly before midnight, so that the day's cap often turns over under running tasks.
    pub(super) start: Timestamp,
    pub(super) limits: Limits,
    pub(super) orchestrators: u64,
    /// Each key's prefix names its repository.
    pub(super) issues: Vec<IssueKey>,
    /// How many things people do.
    pub(super) deeds: u64,
    pub(super) has_ci: bool,
    pub(super) reviewers: Vec<Name>,
    /// An issue whose model provider never comes back.
    pub(super) unlucky: Option<IssueKey>,
    /// An issue that is filed with too long a description.
    pub(super) oversized: Option<IssueKey>,
}

impl Plan {
    pub(super) fn draw(seed: u64, dice: &Dice) -> Self {
        let count =
            if dice.one_in(50) { dice.roll(5..=12) } else { dice.pick(&[1, 1, 1, 2, 2, 3]) };
        let repos = &["WEB", "API", "OPS"][..dice.roll(1..=3) as usize];
        let issues: Vec<_> =
            (1..=count).map(|number| key(&format!("{}-{number}", dice.pick(repos)))).collect();
        let reviewers = &["review", SECOND_REVIEWER][..if dice.one_in(8) { 2 } else { 1 }];
        Self {
            start: Timestamp(A_MIDNIGHT_IN_2030 - dice.roll(1..=600) * 1000),
            limits: Limits {
                tasks: dice.pick(&[1, 2, 4]),
                tasks_per_repo: dice.pick(&[1, 1, 2]),
                failures: dice.pick(&[1, 2, 3]),
                usd_per_task: Usd::dollars(dice.pick(&[2, 4, 10])),
                usd_per_issue: Usd::dollars(dice.pick(&[3, 12, 40, 40])),
                usd_per_day: Usd::dollars(dice.pick(&[5, 15, 200, 200])),
                time_per_task: seconds(dice.pick(&[60, 180])),
                time_for_ci: seconds(dice.pick(&[60, 400])),
                retention: seconds(dice.pick(&[30, 30 * 24 * 60 * 60])),
                ..Limits::default()
            },
            orchestrators: dice.pick(&[1, 1, 2]),
            deeds: count + dice.roll(4..=20),
            has_ci: !dice.one_in(4),
            reviewers: reviewers.iter().map(|name| name.parse().unwrap()).collect(),
            // These are slow and so rare, but any hundred seeds must have them.
            unlucky: (seed % 20 == 7).then(|| dice.pick(&issues)),
            oversized: (seed % 33 == 3).then(|| dice.pick(&issues)),
            issues,
        }
    }

    pub(super) fn outside(&self) -> Outside {
        let outside = Outside::default();
        let mut facts = outside.facts();
        facts.branches.insert(BASE.to_owned(), sha(0));
        facts.uploads.insert("screenshot".to_owned(), b"image".to_vec());
        facts.ci = self.has_ci.then(BTreeMap::new);
        if self.reviewers.len() > 1 {
            let manifest = br#"{ "step": "review" }"#.to_vec();
            facts.settings_files.insert(format!("roles/{SECOND_REVIEWER}/role.json"), manifest);
        }
        drop(facts);
        outside
    }
}
