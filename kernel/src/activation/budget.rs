//! Budgets: what is counted, when a run halts, and grants.
//!
//! Calls are checked against their budgets before they are made. Tokens, cost, corrections and failed checks are known
//! only afterwards, so they halt the run before it spends any more. A halt is sealed like any other state, and the
//! first reason found is the one that stands. A grant raises one budget for the rest of the episode.

use alloc::format;

use super::Activation;
use crate::{COUNT_MAX, Error, Halt, Limit, Phase, Price, Usage, limits::add};

/// A price is quoted for a million tokens.
const TOKENS_PER_PRICE: u128 = 1_000_000;

impl Activation<'_> {
    /// The value of a budget, including this episode's grants.
    pub(super) fn allowed(&self, limit: Limit) -> u64 {
        let granted = self.next.granted.get(&limit).copied().unwrap_or(0);
        add(self.definition.limits.allowed(limit), granted)
    }

    pub(super) fn fits(&self, limit: Limit, found: u64) -> bool {
        found <= self.allowed(limit)
    }

    /// Halts unless `found` fits the budget. Returns false if the run has halted, for this or any earlier reason.
    pub(super) fn halt_unless_fits(&mut self, limit: Limit, found: u64) -> bool {
        if !self.fits(limit, found) {
            let allowed = self.allowed(limit);
            self.next.halt.get_or_insert(Halt::Budget { limit, allowed, found });
        }
        self.next.halt.is_none()
    }

    /// Checks the budgets whose spending is known only afterwards.
    pub(super) fn halt_if_overspent(&mut self) {
        let spent = self.next.spent;
        self.halt_unless_fits(Limit::Corrections, spent.corrections);
        self.halt_unless_fits(Limit::FailedChecks, spent.failed_checks);
        for (limit, found) in [(Limit::TokensPerEpisode, spent.tokens), (Limit::CostPerEpisode, spent.cost)] {
            self.halt_unless_fits(limit, found);
            // Usage that was not reported is unknown rather than zero, so a budget that is on cannot be enforced.
            if spent.unmetered && self.definition.limits.get(limit).is_some() {
                self.next.halt.get_or_insert(Halt::Unmetered(limit));
            }
        }
    }

    pub(super) fn halt_unless_model_may_reply(&mut self) {
        self.halt_unless_fits(Limit::ModelCallsPerEpisode, add(self.next.spent.model, 1));
        self.halt_unless_fits(Limit::ModelCallsPerActivation, add(self.next.spent.activation, 1));
    }

    /// Counts a reply, with its tokens and their cost.
    pub(super) fn count_reply(&mut self, usage: Option<Usage>) -> Result<(), Error> {
        // A scripted model finds its next reply by this count, so a summary must not move it.
        let is_counted = self.next.phase != Phase::Summary;
        self.next.replies = add(self.next.replies, u64::from(is_counted));

        let spent = &mut self.next.spent;
        spent.model = add(spent.model, 1);
        spent.activation = add(spent.activation, 1);
        let Some(usage) = usage else {
            spent.unmetered = true;
            return Ok(());
        };
        if usage.input.max(usage.output) > COUNT_MAX {
            return Err(Error::Event(format!("a reply's usage can be at most {COUNT_MAX} tokens")));
        }
        spent.tokens = add(spent.tokens, add(usage.input, usage.output));
        if let Some(price) = self.definition.price {
            spent.cost = add(spent.cost, price.cost_of(usage));
        }
        Ok(())
    }

    /// Resets the counters that last for one activation, because something has arrived from outside.
    ///
    /// An activation that a budget has halted has not ended, so its counters stand until a grant raises that budget.
    pub(super) fn start_activation(&mut self) {
        if !self.is_halted_by_budget() {
            self.next.spent.activation = 0;
            self.next.spent.local = 0;
        }
    }

    fn is_halted_by_budget(&self) -> bool {
        self.next.halt.is_some_and(|halt| halt.limit().is_some())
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
        // A person who grants tokens or money also accepts the usage that was not reported.
        if matches!(limit, Limit::TokensPerEpisode | Limit::CostPerEpisode) {
            self.next.spent.unmetered = false;
        }
        // If this grant is not enough, the run halts again: later in this step, or when a program next wants more.
        if self.is_halted_by_budget() {
            self.next.halt = None;
        }
        Ok(())
    }
}

impl Price {
    /// The cost of a reply, in millionths of the price's currency. It is rounded up, so that small replies are not free.
    pub fn cost_of(self, usage: Usage) -> u64 {
        let uncached = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let tokens_and_prices = [
            (uncached, self.input),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        let total: u128 = tokens_and_prices.iter().map(|&(tokens, price)| u128::from(tokens) * u128::from(price)).sum();
        u64::try_from(total.div_ceil(TOKENS_PER_PRICE)).unwrap_or(u64::MAX)
    }
}
