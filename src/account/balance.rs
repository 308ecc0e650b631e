//! An amount of work, divided into what is kept and what is lost to each cause.

use std::cmp::Reverse;

use super::loss::Loss;

/// The whole is the sum of the parts, so they cannot fail to add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Balance {
    kept: u64,
    lost: [u64; Loss::ALL.len()],
}

impl Balance {
    pub fn keeping(amount: u64) -> Self {
        Self { kept: amount, ..Self::default() }
    }

    /// The balance of a step that has turned the amount `before` into `after`.
    pub fn of_step(before: u64, after: u64, loss: Loss) -> Self {
        let mut balance = Self::keeping(after.min(before));
        balance.lose(loss, before.saturating_sub(after));
        balance
    }

    pub fn keep(&mut self, amount: u64) {
        self.kept = self.kept.saturating_add(amount);
    }

    pub fn lose(&mut self, loss: Loss, amount: u64) {
        self.lost[loss as usize] = self.lost[loss as usize].saturating_add(amount);
    }

    /// Keeps the amount if there is no loss.
    #[inline]
    pub fn book(&mut self, loss: Option<Loss>, amount: u64) {
        match loss {
            Some(loss) => self.lose(loss, amount),
            None => self.keep(amount),
        }
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.keep(other.kept);
        for loss in Loss::ALL {
            self.lose(loss, other.lost(loss));
        }
        self
    }

    /// Takes out what is kept, and what is lost in these ways.
    pub fn take(&mut self, losses: &[Loss]) -> Self {
        let mut taken = Self::keeping(std::mem::take(&mut self.kept));
        for &loss in losses {
            taken.lose(loss, std::mem::take(&mut self.lost[loss as usize]));
        }
        taken
    }

    pub fn kept(&self) -> u64 {
        self.kept
    }

    pub fn lost(&self, loss: Loss) -> u64 {
        self.lost[loss as usize]
    }

    pub fn total(&self) -> u64 {
        self.lost.into_iter().fold(self.kept, u64::saturating_add)
    }

    /// An amount as a share of the whole, in percent.
    pub fn percent(&self, amount: u64) -> f64 {
        crate::base::percent(amount, self.total())
    }

    /// The causes that have cost anything, the dearest first.
    pub fn losses(&self) -> Vec<Loss> {
        let mut losses: Vec<_> = Loss::ALL.into_iter().filter(|&loss| self.lost(loss) != 0).collect();
        losses.sort_by_key(|&loss| Reverse(self.lost(loss)));
        losses
    }

    /// Takes what is kept so far through a later phase, whose balance may be in any unit. The whole stays the same.
    ///
    /// ```text
    ///                          kept    other objects    cold trimming
    /// so far, in branches       800              200
    /// shaping, in counts         30                                10
    /// afterwards                600              200              200
    /// ```
    pub fn pass_through(&mut self, phase: Self) {
        let mut rest_of_phase = phase.lost.into_iter().map(u128::from).sum::<u128>() + u128::from(phase.kept);
        // Each cause takes its share of what the earlier ones left, so no remainder of the rounding is left over.
        for loss in phase.losses() {
            let part = u128::from(phase.lost(loss));
            let share = (u128::from(self.kept) * part / rest_of_phase) as u64;
            rest_of_phase -= part;
            self.kept -= share;
            self.lose(loss, share);
        }
    }

    /// The largest loss, if the losses are why a profile has only `density` where it needs `enough`. Recording for
    /// longer is the wrong remedy then.
    pub fn loss_behind_thinness(&self, density: f64, enough: f64) -> Option<Loss> {
        let mut curable = self.losses();
        curable.retain(|loss| loss.thins_the_profile());
        let lost: f64 = curable.iter().map(|&loss| self.lost(loss) as f64).sum();
        let kept = self.kept as f64;
        let would_be_enough = density * (kept + lost) >= enough * kept;
        curable.first().copied().filter(|_| lost > kept || would_be_enough)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::testing::for_seeds;

    #[test]
    fn a_later_phase_takes_its_shares_of_what_is_left() {
        let mut balance = Balance::of_step(1000, 800, Loss::OtherObjects);
        balance.pass_through(Balance::of_step(40, 30, Loss::ColdTrimming));
        assert_eq!(
            [balance.kept(), balance.lost(Loss::OtherObjects), balance.lost(Loss::ColdTrimming)],
            [600, 200, 200]
        );
    }

    #[test]
    fn no_phase_changes_the_whole_and_one_that_keeps_nothing_leaves_nothing() {
        for_seeds(300, |rng| {
            let whole = rng.u64(..) >> rng.u32(..64);
            let mut phase = Balance::keeping(rng.u64(..2) * rng.u64(..));
            for _ in 0..rng.usize(1..5) {
                phase.lose(Loss::ALL[rng.usize(..Loss::ALL.len())], (rng.u64(..) >> rng.u32(..64)).max(1));
            }
            let mut balance = Balance::keeping(whole);
            balance.pass_through(phase);
            assert_eq!(balance.total(), whole);
            assert!(phase.kept() != 0 || balance.kept() == 0);
        });
    }

    #[test]
    fn thinness_is_blamed_on_losses_only_if_they_explain_it() {
        let blame = |kept, loss, density| Balance::of_step(100, kept, loss).loss_behind_thinness(density, 50.0);
        assert_eq!(blame(1, Loss::VoidedContext, 0.1), Some(Loss::VoidedContext));
        assert_eq!(blame(80, Loss::VoidedContext, 41.0), Some(Loss::VoidedContext));
        assert_eq!(blame(80, Loss::VoidedContext, 39.0), None);
        // Time in a library would not have gone to the program's own functions.
        assert_eq!(blame(10, Loss::OtherObjects, 41.0), None);
    }
}
