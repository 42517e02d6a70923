//! What a person is told when git alone cannot undo a merge.

use std::collections::BTreeSet;
use std::path::PathBuf;

use lightsout_core::landing::Revert;
use lightsout_core::output::Evidence;
use lightsout_core::protocol::Checkout;

use super::replies::{failures, named};

pub(crate) enum NotReverted<'a> {
    BranchInUse,
    NotOnTheBase,
    UnknownStart,
    Conflicts(BTreeSet<PathBuf>),
    AlreadyUndone,
    ChecksFail(&'a Evidence),
}

impl NotReverted<'_> {
    pub(crate) fn message(&self, revert: &Revert, checkout: &Checkout) -> String {
        let Checkout { base_ref, branch, .. } = checkout;
        let merge = format!("The merge of {} ({})", revert.issue, revert.commit.short());
        let by_hand = "Revert it by hand or fix what it broke, then cancel this issue.";
        match self {
            Self::BranchInUse => format!(
                "{branch} holds a person's commits, which a revert would replace. Merge them \
                 yourself and cancel this issue, or restart it to drop them."
            ),
            Self::NotOnTheBase => format!(
                "{merge} is not in the history of {base_ref}. If its change is still there, revert \
                 that by hand. Then cancel this issue."
            ),
            Self::UnknownStart => format!(
                "{merge} has no clear first commit: other commits lie among the factory's, or the \
                 history is cut short. {by_hand}"
            ),
            Self::Conflicts(paths) => format!(
                "{merge} cannot be undone cleanly, because {base_ref} has since changed {}. \
                 {by_hand}",
                named(paths.iter().map(|path| path.display()))
            ),
            Self::AlreadyUndone => {
                format!("{merge} is already undone on {base_ref}. Cancel this issue.")
            }
            Self::ChecksFail(evidence) => format!(
                "{merge} can be undone, but a check then fails, so nothing was pushed. Later work \
                 may depend on it. {by_hand}\n\n{}",
                failures(evidence, &[])
            ),
        }
    }
}
