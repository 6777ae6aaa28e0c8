//! Every limit on a size, depth or count, and every budget.
//!
//! A *budget* is a limit on what an episode or an activation may spend. Passing one halts the run until a person grants
//! more. Each limit has a default, and a *ceiling* above which a definition cannot set it.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, gather::Gather};

/// The largest count in a block. JavaScript holds every integer up to it exactly.
pub const COUNT_MAX: u64 = (1 << 53) - 1;
/// The deepest JSON that is ever built into a tree. It bounds the recursion of everything that walks one.
pub(crate) const JSON_DEPTH_MAX: u64 = 128;
/// Costs are counted in millionths of a currency, because blocks hold no floats.
const MILLION: u64 = 1_000_000;
const MIB: u64 = 1 << 20;

/// Defines [`Limit`] from rows of the form `Variant = "name", default, ceiling;`.
macro_rules! limits {
    ($($(#[doc = $doc:literal])+ $variant:ident = $name:literal, $default:expr, $ceiling:expr;)+) => {
        /// A limit or a budget. A limit of N allows N.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Limit {
            $($(#[doc = $doc])+ #[serde(rename = $name)] $variant,)+
        }

        impl Limit {
            /// Every limit, budgets first.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The key in an agent file's `[limits]`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// The value when none is set. `None` means off.
            pub fn default_value(self) -> Option<u64> {
                match self { $(Self::$variant => $default,)+ }
            }

            /// The highest value that a definition may set.
            pub fn ceiling(self) -> u64 {
                match self { $(Self::$variant => $ceiling,)+ }
            }
        }
    };
}

// The order matters. `is_budget` needs the budgets to come first, and postcard encodes a limit by its position.
limits! {
    /// Replies from one input to its final answer.
    ModelCallsPerEpisode = "model_calls_per_episode", Some(200), COUNT_MAX;
    /// Replies with no external result or decision between them.
    ModelCallsPerActivation = "model_calls_per_activation", Some(200), COUNT_MAX;
    /// Local calls with no external result or decision between them.
    LocalCallsPerActivation = "local_calls_per_activation", Some(1000), COUNT_MAX;
    /// External calls released in an episode.
    ExternalCallsPerEpisode = "external_calls_per_episode", None, COUNT_MAX;
    /// Input and output tokens in an episode.
    TokensPerEpisode = "tokens_per_episode", None, COUNT_MAX;
    /// The cost of an episode, in millionths of the price's currency.
    CostPerEpisode = "cost_per_episode", None, COUNT_MAX;
    /// Faulty replies in an episode.
    Corrections = "corrections", Some(3), COUNT_MAX;
    /// Final answers in an episode that fail the check.
    FailedChecks = "failed_checks", Some(3), COUNT_MAX;
    /// The size of an input.
    InputBytes = "input_bytes", Some(64 * MIB), 512 * MIB;
    /// The size of a reply, and of edited arguments.
    ReplyBytes = "reply_bytes", Some(4 * MIB), 16 * MIB;
    /// The size of a result.
    ResultBytes = "result_bytes", Some(64 * MIB), 512 * MIB;
    /// How much of a result the model sees.
    ResultBytesShown = "result_bytes_shown", Some(100_000), 512 * MIB;
    /// The size of memory, as canonical JSON.
    MemoryBytes = "memory_bytes", Some(65_536), 16 * MIB;
    /// Calls in a reply.
    CallsPerReply = "calls_per_reply", Some(128), 4096;
    /// Nesting in a call's arguments.
    JsonDepth = "json_depth", Some(64), JSON_DEPTH_MAX;
    /// Work to check a reply against its schemas, beyond 32 units for each of its bytes.
    SchemaWork = "schema_work", Some(1_000_000), 4_000_000;
    /// Tasks in the list. When it is full, the oldest task that is done is dropped.
    Tasks = "tasks", Some(100), 1000;
    /// Nudges in an episode. Those about open tasks and those about live children are counted separately.
    Nudges = "nudges", Some(2), COUNT_MAX;
    /// Children in an episode.
    Children = "children", Some(16), 64;
    /// Generations of children below a run.
    ChildDepth = "child_depth", Some(2), 8;
}

impl Limit {
    /// Whether this is a budget: passing it halts the run, and a grant can raise it.
    pub fn is_budget(self) -> bool {
        self <= Self::FailedChecks
    }

    /// Formats a value of this limit for people. A cost is shown in its currency, not in millionths.
    pub fn show(self, value: u64) -> String {
        match self {
            Self::CostPerEpisode => {
                let amount = format!("{}.{:06}", value / MILLION, value % MILLION);
                amount.trim_end_matches('0').trim_end_matches('.').into()
            }
            _ => format!("{value}"),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|limit| limit.name() == name).ok_or_else(|| {
            let names: Vec<&str> = Self::ALL.iter().map(|limit| limit.name()).collect();
            Error::Definition(format!("there is no limit {name:?}; the limits are {}", names.join(", ")))
        })
    }
}

/// Values for limits. One that is not set has its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits(BTreeMap<Limit, u64>);

impl Limits {
    /// Sets one limit.
    pub fn set(&mut self, limit: Limit, value: u64) {
        self.0.insert(limit, value);
    }

    /// The value of `limit`, or `None` where it is off.
    pub fn get(&self, limit: Limit) -> Option<u64> {
        self.0.get(&limit).copied().or(limit.default_value())
    }

    /// The most that `limit` allows, which is [`COUNT_MAX`] if it is off.
    pub fn allowed(&self, limit: Limit) -> u64 {
        self.get(limit).unwrap_or(COUNT_MAX)
    }

    /// Refuses a value past `limit`.
    pub fn admit(&self, limit: Limit, found: u64) -> Result<(), Error> {
        let allowed = self.allowed(limit);
        if found > allowed { Err(Error::OverLimit { limit, allowed, found }) } else { Ok(()) }
    }

    /// The same limits with every default written out.
    pub(crate) fn resolved(&self) -> Self {
        Self(Limit::ALL.iter().filter_map(|&limit| Some((limit, self.get(limit)?))).gather())
    }

    /// Checks that no limit is above its ceiling.
    pub(crate) fn validate(&self) -> Result<(), String> {
        for (limit, &value) in &self.0 {
            if value > limit.ceiling() {
                return Err(format!("{limit} is {value}, and can be at most {}", limit.ceiling()));
            }
        }
        Ok(())
    }
}

/// Adds two counts. The sum saturates at [`COUNT_MAX`], so that it always fits a block.
pub(crate) fn add(count: u64, more: u64) -> u64 {
    count.saturating_add(more).min(COUNT_MAX)
}
