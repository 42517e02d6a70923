//! A change's risk, the gate's ruling on it, and its rollout.

use lightsout_core::Issue;
use lightsout_core::landing::Rollout;

pub(super) fn risk(issue: &Issue) -> Option<String> {
    match (&issue.risk, &issue.spec) {
        (Some(risk), _) if risk.class == issue.class() => {
            Some(format!("{} of 3: {}", risk.class, risk.reason))
        }
        (Some(_), _) => Some(format!("{} of 3, until the newest commits are read", issue.class())),
        (None, spec) => {
            spec.as_ref().map(|spec| format!("{} of 3, as spec proposes", spec.output.risk))
        }
    }
}

pub(super) fn gate(issue: &Issue) -> Option<String> {
    match &issue.landing {
        Some(landing) => {
            let by = if landing.by_gate { "the gate" } else { "a person" };
            Some(format!("Merged by {by} as {}", landing.commit.short()))
        }
        None => issue.ruling.as_ref().map(|ruling| ruling.sentence("")),
    }
}

pub(super) fn rollout(rollout: &Rollout) -> String {
    match rollout {
        Rollout::Running { doing, .. } => format!("under way: {doing}"),
        Rollout::RollingBack { evidence } => format!("being rolled back: {evidence}"),
        Rollout::Succeeded => "deployed".to_owned(),
        Rollout::RolledBack { evidence, failure: None } => format!("rolled back: {evidence}"),
        Rollout::RolledBack { evidence, failure: Some(why) } => {
            format!(
                "failed: {evidence}\nThe rollback failed too, so it may still be serving: {why}"
            )
        }
        Rollout::Unknown { why } => format!("not known to be deployed: {why}"),
    }
}
