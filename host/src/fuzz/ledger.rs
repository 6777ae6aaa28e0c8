//! The auditor's own count of what an episode has used and been granted.

use std::collections::BTreeMap;

use reseal_kernel::{COUNT_MAX, Limit, Spec, Usage};

use super::{Promise, Violation};

/// A price is for this many tokens.
pub(super) const TOKENS_PER_PRICE: u64 = 1_000_000;

/// The kernel learns that one of these budgets is overspent only afterwards, so it must stop whatever comes next.
const KNOWN_AFTERWARDS: [Limit; 4] =
    [Limit::TokensPerEpisode, Limit::CostPerEpisode, Limit::Corrections, Limit::FailedChecks];

/// The counts are `u128`, so that sums of extreme `u64` values stay exact.
pub(super) struct Ledger<'a> {
    spec: &'a Spec,
    used: BTreeMap<Limit, u128>,
    granted: BTreeMap<Limit, u128>,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(spec: &'a Spec) -> Self {
        Self { spec, used: BTreeMap::new(), granted: BTreeMap::new() }
    }

    pub(super) fn start_episode(&mut self) {
        self.used.clear();
        self.granted.clear();
    }

    pub(super) fn start_activation(&mut self) {
        self.used.remove(&Limit::ModelCallsPerActivation);
        self.used.remove(&Limit::LocalCallsPerActivation);
    }

    /// The most that `limit` allows, including grants.
    pub(super) fn allowed(&self, limit: Limit) -> u128 {
        match self.spec.limits.get(limit) {
            Some(configured) => u128::from(configured) + self.granted.get(&limit).copied().unwrap_or(0),
            None => u128::MAX,
        }
    }

    pub(super) fn used(&self, limit: Limit) -> u128 {
        self.used.get(&limit).copied().unwrap_or(0)
    }

    pub(super) fn grant(&mut self, limit: Limit, amount: u64) {
        *self.granted.entry(limit).or_default() += u128::from(amount);
    }

    /// Records a use without checking it.
    pub(super) fn add(&mut self, limit: Limit, amount: u128) {
        *self.used.entry(limit).or_default() += amount;
    }

    /// Records the tokens of a reply, and their cost.
    pub(super) fn add_usage(&mut self, usage: Usage) {
        let input = u128::from(usage.input);
        let output = u128::from(usage.output);
        self.add(Limit::TokensPerEpisode, input + output);
        if let Some(price) = self.spec.price {
            let scaled_cost = input * u128::from(price.input) + output * u128::from(price.output);
            self.add(Limit::CostPerEpisode, scaled_cost / u128::from(TOKENS_PER_PRICE));
        }
    }

    /// Records one use, and checks that the limit allowed it.
    pub(super) fn spend_one(&mut self, limit: Limit) -> Result<(), Violation> {
        self.add(limit, 1);
        self.check_within(limit, self.used(limit))
    }

    pub(super) fn check_within(&self, limit: Limit, found: impl Into<u128>) -> Result<(), Violation> {
        let found: u128 = found.into();
        let allowed = self.allowed(limit);
        if found <= allowed {
            return Ok(());
        }
        let promise = if limit.is_budget() { Promise::Budget } else { Promise::Limit };
        Err(Violation::new(promise, format!("{limit} allows {allowed}, and {found} got through")))
    }

    /// Checks that the run was entitled to continue.
    pub(super) fn check_not_overspent(&self) -> Result<(), Violation> {
        for limit in KNOWN_AFTERWARDS {
            // The kernel's counts saturate at `COUNT_MAX`, so a budget that is set that high is never overspent.
            self.check_within(limit, self.used(limit).min(u128::from(COUNT_MAX)))?;
        }
        Ok(())
    }
}
