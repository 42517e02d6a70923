//! The dollars that are booked are those that workers reported, and no cap is ever overbooked.

use std::collections::{BTreeMap, BTreeSet};

use lightsout_core::{AttemptId, Event, Issue, Timestamp, Usd};

use super::{Invariant, Seen, Verdict, World, require};

#[derive(Default)]
pub(super) struct Dollars {
    attempts: BTreeMap<AttemptId, Bill>,
    gone: BTreeSet<AttemptId>,
    by_day: BTreeMap<u64, Usd>,
}

#[derive(Default)]
struct Bill {
    reserved: Usd,
    /// The most that its worker has said, and the most that it knows to have been heard.
    said: Usd,
    acknowledged: Usd,
    booked: Option<Usd>,
}

impl Invariant for Dollars {
    fn see(&mut self, seen: Seen<'_>, world: &World<'_>) -> Verdict {
        match seen {
            Seen::Claimed { attempt, assignment, .. } => {
                let is_covered = assignment.budget <= self.bill(attempt).reserved;
                require!(is_covered, "{attempt} may spend more than was reserved");
            }
            Seen::Spent { attempt, total } => self.bill(attempt).said = total,
            // What a worker says from beyond its removal comes too late for the books.
            Seen::SpendAcknowledged { attempt, total } if !self.gone.contains(attempt) => {
                self.bill(attempt).acknowledged = total;
            }
            Seen::Gone(attempt) => drop(self.gone.insert(attempt.clone())),
            Seen::Applied { issue, entry } => match &entry.event {
                Event::Admitted { budget } => return self.reserve(issue, *budget, entry.at, world),
                Event::Reported { attempt, report } => {
                    return self.book(attempt, report.spend.cost, entry.at, world);
                }
                Event::WorkerGone { attempt, spend, .. } => {
                    return self.book(attempt, spend.cost, entry.at, world);
                }
                _ => {}
            },
            Seen::Stored(issue) => {
                let own = self.attempts.iter().filter(|(it, _)| it.task.issue == issue.key);
                let (booked, shown) =
                    (own.flat_map(|(_, bill)| bill.booked).sum(), issue.spend().cost);
                require!(shown == booked, "{} shows {shown}, and has spent {booked}", issue.key);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Dollars {
    fn bill(&mut self, attempt: &AttemptId) -> &mut Bill {
        self.attempts.entry(attempt.clone()).or_default()
    }

    /// Booked, or else still reserved.
    fn committed(&self, which: impl Fn(&AttemptId, &Bill) -> bool) -> Usd {
        let bills = self.attempts.iter().filter(|(attempt, bill)| which(attempt, bill));
        bills.map(|(_, bill)| bill.booked.unwrap_or(bill.reserved)).sum()
    }

    fn reserve(&mut self, issue: &Issue, budget: Usd, at: Timestamp, world: &World<'_>) -> Verdict {
        let mut live = issue.live_tasks().map(|task| issue.attempt_of(task));
        let new = live.find(|it| !self.attempts.contains_key(it)).ok_or("nothing was admitted")?;
        self.bill(&new).reserved = budget;

        let limits = &world.plan.limits;
        let task = self.committed(|attempt, _| attempt.task == new.task);
        let whole = self.committed(|attempt, _| attempt.task.issue == issue.key);
        let today = self.by_day.range(at.day()..).map(|(_, spent)| *spent).sum::<Usd>()
            + self.committed(|_, bill| bill.booked.is_none());
        require!(task <= limits.usd_per_task, "{new} takes its task to {task}");
        require!(whole <= limits.usd_per_issue, "{new} takes its issue to {whole}");
        require!(today <= limits.usd_per_day, "{new} takes the day to {today}");
        Ok(())
    }

    fn book(
        &mut self,
        attempt: &AttemptId,
        cost: Usd,
        at: Timestamp,
        world: &World<'_>,
    ) -> Verdict {
        let Bill { said, acknowledged, booked, .. } = self.bill(attempt);
        *booked = Some(cost);
        let is_as_reported = (*acknowledged..=*said).contains(&cost);
        require!(is_as_reported, "{attempt} is booked at {cost}, not {acknowledged} to {said}");
        if cost == Usd::ZERO {
            return Ok(());
        }
        // A commit that was planned before midnight can land after one from the new day.
        let day = self.by_day.keys().copied().chain([at.day()]).max().unwrap();
        *self.by_day.entry(day).or_default() += cost;
        let (spent, shown) = (self.by_day[&day], world.floor.spent_today(at));
        require!(shown == spent, "the day shows {shown}, and has spent {spent}");
        Ok(())
    }
}
