//! What a run has used so far, with all its episodes and children.

use std::ops::AddAssign;

use reseal_kernel::{Cid, Event, Price, Usage};
use reseal_wire::{json::Raw, matching::format_of};
use serde::{Deserialize, Serialize, Serializer};

use super::entry::INTEGER_MAX;
use crate::{
    Result, Source,
    record::{CHILD_DEPTH_MAX, exchange::SealedExchange},
};

const MILLIONTHS: f64 = 1e6;

/// The sum of what the replies of a run used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TotalUsage {
    /// Tokens read, cached ones included.
    pub input: u64,
    /// Tokens written, thinking included.
    pub output: u64,
    /// The part of `input` that was read from the provider's cache.
    pub cache_read: u64,
    /// The part of `input` that was written to that cache.
    pub cache_write: u64,
    /// The cost of the replies that had a price, in millionths of its currency. In JSON it is whole units, or null.
    #[serde(serialize_with = "in_whole_units")]
    pub cost: u64,
    /// How many replies did not say what they used, and so are not counted.
    pub unmetered: u64,
}

fn in_whole_units<S: Serializer>(millionths: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    (*millionths > 0).then_some(*millionths as f64 / MILLIONTHS).serialize(serializer)
}

impl TotalUsage {
    pub(super) fn to_list(self) -> [u64; 6] {
        [self.input, self.output, self.cache_read, self.cache_write, self.cost, self.unmetered]
    }

    fn from_list([input, output, cache_read, cache_write, cost, unmetered]: [u64; 6]) -> Self {
        Self { input, output, cache_read, cache_write, cost, unmetered }
    }

    pub(super) fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    fn of_reply(usage: Option<Usage>, price: Option<Price>) -> Self {
        let Some(usage) = usage else { return Self { unmetered: 1, ..Self::default() } };
        let Usage { input, output, cache_read, cache_write, .. } = usage;
        let cost = price.map_or(0, |price| price.cost_of(usage));
        Self { input, output, cache_read, cache_write, cost, unmetered: 0 }
    }

    /// What one event used. The end of a child counts for nothing here.
    pub(crate) fn of_event(source: &dyn Source, event: &Event, price: Option<Price>) -> Result<Self> {
        Ok(match event {
            Event::Reply { usage, .. } | Event::OversizeReply { usage, .. } => Self::of_reply(*usage, price),
            Event::ProgramReply(reply) => Self::of_reply(reply.usage, price),
            Event::Observed { .. } if let Some(exchange) = SealedExchange::of(event) => {
                let response = exchange.response(source)?.unwrap_or_default();
                Self::of_reply(format_of(exchange.api).usage(Raw::parse(&response)), price)
            }
            _ => Self::default(),
        })
    }

    /// What the steps from `first_step` to `root` used, as far as they are held. This is for steps with no journal.
    pub(crate) fn of_chain(source: &dyn Source, root: Cid, first_step: u64) -> Result<Self> {
        Self::of_family(source, root, first_step, CHILD_DEPTH_MAX)
    }

    fn of_family(source: &dyn Source, root: Cid, first_step: u64, depth_left: usize) -> Result<Self> {
        #[derive(Deserialize)]
        struct Priced {
            price: Option<Price>,
        }
        let mut total = Self::default();
        let mut latest_price: Option<(Cid, Option<Price>)> = None;
        for root in source.chain_lazily(root, first_step)? {
            let checkpoint = source.checkpoint(root?)?;
            let price = match latest_price {
                Some((definition, price)) if definition == checkpoint.definition => price,
                _ => source.require(checkpoint.definition)?.peek::<Priced>()?.price,
            };
            latest_price = Some((checkpoint.definition, price));
            total += match checkpoint.event {
                _ if checkpoint.step < first_step => continue,
                Event::Child { root, .. } if depth_left > 0 => Self::of_family(source, root, 0, depth_left - 1)?,
                event => Self::of_event(source, &event, price)?,
            };
        }
        Ok(total)
    }
}

impl AddAssign for TotalUsage {
    fn add_assign(&mut self, other: Self) {
        let (own, other) = (self.to_list(), other.to_list());
        *self = Self::from_list(std::array::from_fn(|at| own[at].saturating_add(other[at]).min(INTEGER_MAX)));
    }
}

/// Every entry has a total, so it is stored without its names.
pub(super) mod as_list {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::TotalUsage;

    pub(crate) fn serialize<S: Serializer>(total: &TotalUsage, serializer: S) -> Result<S::Ok, S::Error> {
        total.to_list().serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TotalUsage, D::Error> {
        Deserialize::deserialize(deserializer).map(TotalUsage::from_list)
    }
}
