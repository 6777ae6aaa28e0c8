//! Chooses the model's replies, with the calls and the usage that push a given limit.

use reseal_kernel::{COUNT_MAX, Finish, Limit, Place, Tool, Usage};
use reseal_wire::{json::Object, message};
use serde_json::{Value, json};

use super::{
    ledger::TOKENS_PER_PRICE,
    moves::{Move, WrittenCall},
    player::Player,
    values::{UNKNOWN_NAME, any_object, any_scalar, any_value, corrupt, pick, value_for_schema},
};

/// Large replies are slow to play, so a case without an aim seldom tests a size limit that is higher than this.
const LARGE_BYTES: u64 = 1 << 17;
/// The calls in a reply that spends the budget of local calls. This is the default of `calls_per_reply`.
const LOCAL_CALLS_MAX: u64 = 128;
/// The calls in a reply that spends the budget of external calls. It is low because each takes further moves.
const EXTERNAL_CALLS_MAX: u64 = 8;
/// For the same reason, only this many calls are external in a reply that tests `calls_per_reply`.
const EXTERNAL_CALLS_IN_FLOOD: u64 = 3;
/// To make a schema costly to check, this many arguments grow to the sizes below.
const INFLATED_MEMBERS: usize = 4;
const INFLATED_ITEMS: usize = 2000;
const INFLATED_STRING_BYTES: usize = 20_000;
/// A reply that tests no budget uses fewer tokens than this.
const ORDINARY_TOKENS_LIMIT: u64 = 100;

impl<'a> Player<'a> {
    pub(super) fn reply(&mut self) -> Move {
        let aim = self.aim_of_reply();
        let mut calls = self.calls_for(aim);
        if self.strays(8)
            && let Some(duplicate) = calls.first().cloned()
        {
            calls.push(duplicate);
        }
        let content = if self.strays(5) { any_scalar(&mut self.rng) } else { "Done.".into() };
        let finish = if self.strays(10) {
            pick(&mut self.rng, &[Finish::Length, Finish::Pause, Finish::Malformed])
        } else {
            Finish::Stop
        };
        let bytes = if aim == Some(Limit::ReplyBytes) { self.near(Limit::ReplyBytes) } else { 0 };
        let usage = self.usage_for(aim);
        Move::Reply { message: bare_message(&content, &calls), bytes, finish, usage }
    }

    /// The limit that the next reply pushes: the aim of the case, or sometimes a random one.
    fn aim_of_reply(&mut self) -> Option<Limit> {
        // This is drawn even if it is not used, so that seeds keep their meaning.
        let limit = self.any_limit();
        let is_large =
            matches!(limit, Limit::ReplyBytes | Limit::MemoryBytes) && self.spec.limits.allowed(limit) > LARGE_BYTES;
        if self.strays(if is_large { 100 } else { 4 }) { Some(limit) } else { self.aim }
    }

    fn calls_for(&mut self, aim: Option<Limit>) -> Vec<WrittenCall> {
        let Some(aim) = aim else {
            let count = self.rng.u8(..4);
            return (0..count).map(|_| self.any_call()).collect();
        };
        let calls_allowed = self.spec.limits.allowed(Limit::CallsPerReply);
        match aim {
            // A reply without calls is a final answer, which leads to a check or to the next input.
            Limit::FailedChecks | Limit::InputBytes | Limit::ReplyBytes => Vec::new(),
            Limit::Nudges => self.calls_for_nudges(),
            Limit::Corrections => vec![WrittenCall::new(UNKNOWN_NAME, "{}")],
            Limit::ModelCallsPerActivation => vec![self.patch()],
            Limit::LocalCallsPerActivation => (0..calls_allowed.min(LOCAL_CALLS_MAX)).map(|_| self.patch()).collect(),
            Limit::ExternalCallsPerEpisode => {
                (0..calls_allowed.min(EXTERNAL_CALLS_MAX)).map(|_| self.tool_call()).collect()
            }
            Limit::CallsPerReply => self.flood_of_calls(),
            Limit::MemoryBytes => vec![self.large_patch()],
            Limit::JsonDepth => vec![self.deep_call()],
            Limit::SchemaWork => vec![self.inflated_call()],
            Limit::Tasks => {
                let tasks = vec!["t"; self.near(Limit::Tasks) as usize];
                vec![WrittenCall::new("tasks", json!({"add": tasks}))]
            }
            Limit::Children => {
                let children = vec![json!({"task": "t"}); self.near(Limit::Children) as usize];
                vec![WrittenCall::new("spawn", json!({"children": children}))]
            }
            _ => vec![self.tool_call()],
        }
    }

    fn any_call(&mut self) -> WrittenCall {
        if self.rng.u8(..3) == 0 { self.patch() } else { self.tool_call() }
    }

    /// Sometimes opens a task and starts a child, and otherwise tries to finish, which earns a nudge.
    fn calls_for_nudges(&mut self) -> Vec<WrittenCall> {
        if self.rng.u8(..4) > 0 {
            return Vec::new();
        }
        vec![WrittenCall::new("tasks", json!({"add": ["t"]})), WrittenCall::new("spawn", json!({"task": "t"}))]
    }

    /// About as many calls as a reply may have.
    fn flood_of_calls(&mut self) -> Vec<WrittenCall> {
        let mut calls = Vec::new();
        for index in 0..self.near(Limit::CallsPerReply) {
            calls.push(if index < EXTERNAL_CALLS_IN_FLOOD { self.tool_call() } else { self.patch() });
        }
        calls
    }

    /// A call to one of the agent's tools, or a patch if it has none.
    fn tool_call(&mut self) -> WrittenCall {
        // A case with an aim needs external calls. Of the built-in tools it keeps only the one that reveals others.
        let mut tools: Vec<&Tool> = self.spec.tools.iter().collect();
        if self.aim.is_some() {
            tools.retain(|tool| tool.place != Place::Builtin || tool.name == "tool_search");
        }
        match self.rng.choice(tools) {
            Some(tool) => WrittenCall { name: tool.name.clone(), arguments: self.arguments_for(&tool.name) },
            None => self.patch(),
        }
    }

    /// Arguments that fit a tool's schema, or that nearly do if the case strays.
    pub(super) fn arguments_for(&mut self, tool_name: &str) -> String {
        let tool = self.spec.tools.iter().find(|tool| tool.name == tool_name);
        let schema: Value = tool.and_then(|tool| serde_json::from_str(&tool.parameters).ok()).unwrap_or_default();
        // This is drawn even if it is not used, so that seeds keep their meaning.
        let sought = self.rng.choice(&self.spec.tools);
        let value = match sought {
            Some(sought) if tool_name == "tool_search" => json!({"query": sought.name}),
            _ => value_for_schema(&mut self.rng, &schema),
        };
        if self.strays(6) { corrupt(&mut self.rng, value) } else { value.to_string() }
    }

    /// The first plane that can be patched, or the first default plane if there is none.
    fn writable_plane(&self) -> &'a str {
        self.spec.planes.iter().find(|plane| !plane.read_only).map_or("intents", |plane| &plane.name)
    }

    /// A small memory patch. If the case strays, the patch covers several planes, and any of them may make it invalid.
    fn patch(&mut self) -> WrittenCall {
        let plane = self.writable_plane();
        let number = self.rng.u8(..);
        let mut patch = json!({plane: {"a": number}});
        for name in self.spec.planes.iter().map(|plane| plane.name.as_str()).chain([UNKNOWN_NAME]) {
            if self.strays(2) {
                patch[name] = if self.strays(4) { any_value(&mut self.rng, 0) } else { any_object(&mut self.rng, 0) };
            }
        }
        WrittenCall::new("memory_patch", patch)
    }

    /// A patch that makes memory about as large as it may be.
    fn large_patch(&mut self) -> WrittenCall {
        let plane = self.writable_plane();
        let overhead = json!({plane: {"a": ""}}).to_string().len() as u64;
        let filler = "x".repeat(self.near(Limit::MemoryBytes).saturating_sub(overhead) as usize);
        WrittenCall::new("memory_patch", json!({plane: {"a": filler}}))
    }

    /// A call whose arguments are nested about as deeply as they may be.
    fn deep_call(&mut self) -> WrittenCall {
        // The two enclosing objects count as levels too.
        let lists = self.near(Limit::JsonDepth).saturating_sub(2) as usize;
        let name =
            if self.spec.planes.is_empty() || self.strays(2) { self.tool_call().name } else { "memory_patch".into() };
        let nested = format!("{}0{}", "[".repeat(lists), "]".repeat(lists));
        let arguments = Object::new().with(self.writable_plane(), Object::new().with("deep", nested));
        WrittenCall::new(&name, arguments)
    }

    /// A call with long lists and strings, which are costly to check against its schema.
    fn inflated_call(&mut self) -> WrittenCall {
        let call = self.tool_call();
        let mut arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        if let Some(members) = arguments.as_object_mut() {
            for member in members.values_mut().take(INFLATED_MEMBERS) {
                *member = match member.take() {
                    Value::Array(items) => items.iter().cycle().take(INFLATED_ITEMS).cloned().collect(),
                    Value::String(text) => text.repeat(INFLATED_STRING_BYTES / text.len().max(1)).into(),
                    other => other,
                };
            }
        }
        WrittenCall::new(&call.name, arguments)
    }

    /// The tokens that a reply reports. A case that strays may report none.
    fn usage_for(&mut self, aim: Option<Limit>) -> Option<Usage> {
        let input = self.input_tokens_for(aim);
        // If input is free, only output can spend the cost budget.
        let output = if self.spec.price.is_some_and(|price| price.input == 0) { input } else { 0 };
        if self.strays(10) { None } else { Some(Usage::new(input, output)) }
    }

    fn input_tokens_for(&mut self, aim: Option<Limit>) -> u64 {
        if aim == Some(Limit::TokensPerEpisode) {
            self.near(Limit::TokensPerEpisode)
        } else if aim == Some(Limit::CostPerEpisode)
            && let Some(price) = self.spec.price
        {
            let cost = self.near(Limit::CostPerEpisode);
            (cost.saturating_mul(TOKENS_PER_PRICE) / price.input.max(1)).min(COUNT_MAX)
        } else if self.strays(30) {
            pick(&mut self.rng, &[COUNT_MAX, u64::MAX])
        } else {
            self.rng.u64(..ORDINARY_TOKENS_LIMIT)
        }
    }
}

/// A reply with only the members that the kernel needs. It deliberately has no role, its calls have no id or type, and
/// its content need not be text.
fn bare_message(content: &Value, calls: &[WrittenCall]) -> String {
    let calls = calls.iter().map(|call| json!({"function": {"name": call.name, "arguments": call.arguments}}));
    message::with_calls(Object::new().with("content", content), calls).to_string()
}
