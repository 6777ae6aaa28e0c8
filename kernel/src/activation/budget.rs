//! Budgets: what is counted, when a run halts, and grants.

use alloc::format;

use super::Activation;
use crate::{COUNT_MAX, Error, Halt, Limit, Phase, Usage, limits::add};

const TOKENS_PER_PRICE: u128 = 1_000_000;

impl Activation<'_> {
    pub(super) fn allowed(&self, limit: Limit) -> u64 {
        add(self.definition.limits.allowed(limit), self.next.granted.get(&limit).copied().unwrap_or(0))
    }

    pub(super) fn fits(&self, limit: Limit, found: u64) -> bool {
        found <= self.allowed(limit)
    }

    /// Halts unless `found` fits the budget, and says whether the run may go on.
    pub(super) fn halt_unless_fits(&mut self, limit: Limit, found: u64) -> bool {
        if !self.fits(limit, found) {
            let allowed = self.allowed(limit);
            self.next.halt.get_or_insert(Halt::Budget { limit, allowed, found });
        }
        self.next.halt.is_none()
    }

    /// Checks the budgets that are known to be passed only after the fact.
    pub(super) fn halt_if_overspent(&mut self) {
        let spent = self.next.spent;
        self.halt_unless_fits(Limit::Corrections, spent.corrections);
        self.halt_unless_fits(Limit::FailedChecks, spent.failed_checks);
        for (limit, found) in [(Limit::TokensPerEpisode, spent.tokens), (Limit::CostPerEpisode, spent.cost)] {
            self.halt_unless_fits(limit, found);
            if spent.unmetered && self.definition.limits.get(limit).is_some() {
                self.next.halt.get_or_insert(Halt::Unmetered(limit));
            }
        }
    }

    pub(super) fn halt_unless_model_may_reply(&mut self) {
        self.halt_unless_fits(Limit::ModelCallsPerEpisode, add(self.next.spent.model, 1));
        self.halt_unless_fits(Limit::ModelCallsPerActivation, add(self.next.spent.activation, 1));
    }

    pub(super) fn count_reply(&mut self, usage: Option<Usage>) -> Result<(), Error> {
        // A script's position is this count, which compaction must not move.
        self.next.replies = add(self.next.replies, (self.next.phase != Phase::Summary).into());
        let spent = &mut self.next.spent;
        (spent.model, spent.activation) = (add(spent.model, 1), add(spent.activation, 1));
        let Some(Usage { input, output }) = usage else {
            spent.unmetered = true;
            return Ok(());
        };
        if input.max(output) > COUNT_MAX {
            return Err(Error::Event(format!("a reply's usage can be at most {COUNT_MAX} tokens")));
        }
        spent.tokens = add(spent.tokens, add(input, output));
        if let Some(price) = self.definition.price {
            let cost = u128::from(input) * u128::from(price.input) + u128::from(output) * u128::from(price.output);
            spent.cost = add(spent.cost, cost.div_ceil(TOKENS_PER_PRICE).try_into().unwrap_or(u64::MAX));
        }
        Ok(())
    }

    /// A halted activation has not ended, so its counters stand until a grant raises the budget.
    pub(super) fn start_activation(&mut self) {
        if self.next.halt.and_then(|halt| halt.limit()).is_none() {
            (self.next.spent.activation, self.next.spent.local) = (0, 0);
        }
    }

    pub(super) fn handle_grant(&mut self, limit: Limit, amount: u64) -> Result<(), Error> {
        self.expect_episode()?;
        if !limit.is_budget() {
            return Err(Error::Event(format!(
                "{limit} is not a budget, so it takes no grant; fork the run with a changed agent"
            )));
        }
        if self.definition.limits.get(limit).is_none() {
            return Err(Error::Event(format!("{limit} is off in this run, so it needs no grant")));
        }
        if amount == 0 || amount > COUNT_MAX - self.allowed(limit) {
            return Err(Error::Event(format!("a grant must be above 0, and keep {limit} at or below {COUNT_MAX}")));
        }
        let granted = self.next.granted.entry(limit).or_default();
        *granted = add(*granted, amount);
        if matches!(limit, Limit::TokensPerEpisode | Limit::CostPerEpisode) {
            self.next.spent.unmetered = false;
        }
        // If this grant is not enough, going on halts the run again.
        self.next.halt.take_if(|halt| halt.limit().is_some());
        Ok(())
    }
}
