//! Chooses moves: mostly what the run waits for, pushed to a limit and one to either side, and sometimes anything.

use fastrand::Rng;
use reseal_kernel::{COUNT_MAX, CallState, Event, Finish, Limit, Place, Spec, State, Usage};
use serde_json::{Value, json};

use super::{
    table::{Move, Table},
    values::{any, fitting, nearly, object},
};

const WANDERING_MOVES_MAX: u32 = 80;
const AIMED_MOVES_MAX: u32 = 5000;
/// After a limit is reached: enough to grant more, and to come to it again.
const MOVES_AFTER_REACHING: u32 = 12;
const FRUITLESS_MOVES_MAX: u32 = 60;

type Calls = Vec<(String, String)>;

pub(super) struct Player<'a> {
    spec: &'a Spec,
    rng: Rng,
    aim: Option<Limit>,
    moves_left: u32,
    /// Sizes go round: one below a limit, the limit, and one past it.
    turn: u64,
}

impl<'a> Player<'a> {
    pub(super) fn new(spec: &'a Spec, mut rng: Rng, aim: Option<Limit>) -> Self {
        let moves_left = match aim {
            Some(limit) if limit.is_budget() => AIMED_MOVES_MAX,
            Some(_) => FRUITLESS_MOVES_MAX,
            None => rng.u32(2..WANDERING_MOVES_MAX),
        };
        Self { spec, turn: if aim.is_some() { 0 } else { rng.u64(..3) }, rng, aim, moves_left }
    }

    fn near(&mut self, limit: Limit) -> u64 {
        self.turn += 1;
        (self.spec.limits.allowed(limit) + (self.turn - 1) % 3).saturating_sub(1).min(COUNT_MAX)
    }

    /// Whether a wandering case does something odd, one time in `times`.
    fn strays(&mut self, times: u32) -> bool {
        self.aim.is_none() && self.rng.u32(..times) == 0
    }

    fn size(&mut self, limits: &[Limit]) -> u64 {
        let limit = self
            .aim
            .filter(|aim| limits.contains(aim))
            .or_else(|| self.strays(8).then(|| limits[self.rng.usize(..limits.len())]));
        limit.map_or(self.rng.u64(..2000).min(self.spec.limits.allowed(limits[0])), |limit| self.near(limit))
    }

    pub(super) fn next(&mut self, table: &Table<'_>) -> Option<Move> {
        if self.aim.is_some_and(|aim| table.auditor.reached.contains(&aim)) {
            self.moves_left = self.moves_left.min(MOVES_AFTER_REACHING);
        }
        self.moves_left = self.moves_left.checked_sub(1)?;
        let status = &table.status;
        if self.strays(5) {
            return Some(self.anything(status.calls.len()));
        }
        let mut first = |state: CallState| {
            let places: Vec<usize> = (0..status.calls.len()).filter(|at| status.calls[*at].state == state).collect();
            self.rng.choice(&places).copied().unwrap_or(0)
        };
        Some(match (status.state, status.halt.and_then(|halt| halt.limit())) {
            (_, Some(limit)) => Move::Plain(Event::grant(
                limit,
                if self.aim.is_some_and(|aim| aim != limit) { 1 << 40 } else { self.rng.u64(1..3) },
            )),
            (State::Halted, _) => Move::Plain(Event::Resume),
            (State::Model, _) => self.reply(),
            (State::Tools, _) => Move::Result {
                call: first(CallState::Ready),
                bytes: self.size(&[Limit::ResultBytes, Limit::ResultBytesShown]),
                error: self.strays(4),
            },
            (State::Approval, _) => match (first(CallState::Approval), self.strays(3), self.rng.bool()) {
                (call, true, true) => Move::Deny { call },
                (call, is_edited, _) => {
                    Move::Approve { call, arguments: is_edited.then(|| self.arguments(&status.calls[call].name)) }
                }
            },
            (State::Unknown, _) => Move::Resolve { call: first(CallState::Unknown), retry: self.rng.bool() },
            (State::Check, _) => Move::Check { passed: self.aim != Some(Limit::FailedChecks) && self.rng.bool() },
            (State::Children, _) => Move::EndChild,
            _ => Move::Input { bytes: self.size(&[Limit::InputBytes]) },
        })
    }

    fn anything(&mut self, open: usize) -> Move {
        let (call, flag) = (self.rng.usize(..=open), self.rng.bool());
        match self.rng.u8(..12) {
            0 => Move::Input { bytes: 1 },
            1 => self.reply(),
            2 => Move::Result { call, bytes: 1, error: flag },
            3 => Move::Approve { call, arguments: flag.then(|| any(&mut self.rng, 0).to_string()) },
            4 => Move::Resolve { call, retry: flag },
            5 => Move::Plain(
                [Event::Cancel, Event::Adopt, Event::Resume, Event::Overflow, Event::Start][self.rng.usize(..5)]
                    .clone(),
            ),
            6 => Move::Plain(Event::grant(
                Limit::ALL[self.rng.usize(..Limit::ALL.len())],
                [0, 1, COUNT_MAX, u64::MAX][self.rng.usize(..4)],
            )),
            7 if flag => Move::Check { passed: true },
            7 => Move::EndChild,
            8 => Move::Restart,
            _ => Move::Again { is_stale: flag },
        }
    }

    fn arguments(&mut self, tool: &str) -> String {
        let schema = self
            .spec
            .tools
            .iter()
            .find(|it| it.name == tool)
            .and_then(|tool| serde_json::from_str(&tool.parameters).ok());
        let schema: Value = schema.unwrap_or_default();
        let value = match self.rng.choice(&self.spec.tools) {
            Some(sought) if tool == "tool_search" => json!({"query": sought.name}),
            _ => fitting(&mut self.rng, &schema, &schema, 0),
        };
        if self.strays(6) { nearly(&mut self.rng, value) } else { value.to_string() }
    }

    fn external_call(&mut self) -> (String, String) {
        let tools: Vec<_> = self
            .spec
            .tools
            .iter()
            .filter(|tool| self.aim.is_none() || tool.place != Place::Builtin || tool.name == "tool_search")
            .collect();
        match self.rng.choice(&tools) {
            Some(tool) => (tool.name.clone(), self.arguments(&tool.name)),
            None => self.patch(),
        }
    }

    fn plane(&self) -> &'a str {
        self.spec.planes.iter().find(|plane| !plane.read_only).map_or("intents", |plane| &plane.name)
    }

    /// A patch over several planes, of which any one may spoil it.
    fn patch(&mut self) -> (String, String) {
        let mut patch = json!({self.plane(): {"a": self.rng.u8(..)}});
        for name in self.spec.planes.iter().map(|plane| plane.name.as_str()).chain(["unheard_of"]) {
            if self.strays(2) {
                patch[name] = if self.strays(4) { any(&mut self.rng, 0) } else { object(&mut self.rng, 0) };
            }
        }
        ("memory_patch".into(), patch.to_string())
    }

    fn calls(&mut self, aim: Option<Limit>) -> Calls {
        let flood = self.spec.limits.allowed(Limit::CallsPerReply).min(128);
        let one = |name: &str, arguments: Value| vec![(name.to_owned(), arguments.to_string())];
        match aim {
            Some(Limit::FailedChecks | Limit::InputBytes | Limit::ReplyBytes) => Vec::new(),
            Some(Limit::Nudges) if self.rng.u8(..4) > 0 => Vec::new(),
            Some(Limit::Nudges) => [one("tasks", json!({"add": ["t"]})), one("spawn", json!({"task": "t"}))].concat(),
            Some(Limit::Corrections) => one("unheard_of", json!({})),
            Some(Limit::ModelCallsPerActivation) => vec![self.patch()],
            Some(Limit::LocalCallsPerActivation) => (0..flood).map(|_| self.patch()).collect(),
            Some(Limit::ExternalCallsPerEpisode) => (0..flood.min(8)).map(|_| self.external_call()).collect(),
            Some(Limit::CallsPerReply) => {
                let count = self.near(Limit::CallsPerReply);
                (0..count).map(|at| if at < 3 { self.external_call() } else { self.patch() }).collect()
            }
            Some(Limit::MemoryBytes) => {
                let frame = json!({self.plane(): {"a": ""}}).to_string().len() as u64;
                one(
                    "memory_patch",
                    json!({self.plane(): {"a": "x".repeat(self.near(Limit::MemoryBytes).saturating_sub(frame) as usize)}}),
                )
            }
            Some(Limit::JsonDepth) => {
                let levels = self.near(Limit::JsonDepth).saturating_sub(2) as usize;
                let name = if self.spec.planes.is_empty() || self.strays(2) {
                    self.external_call().0
                } else {
                    "memory_patch".into()
                };
                vec![(
                    name,
                    format!(r#"{{{}:{{"deep":{}0{}}}}}"#, json!(self.plane()), "[".repeat(levels), "]".repeat(levels)),
                )]
            }
            Some(Limit::SchemaWork) => {
                let (name, arguments) = self.external_call();
                let mut value: Value = serde_json::from_str(&arguments).unwrap_or_default();
                for member in value.as_object_mut().into_iter().flat_map(|members| members.values_mut()).take(4) {
                    *member = match member.take() {
                        Value::Array(items) => items.iter().cycle().take(2000).cloned().collect(),
                        Value::String(text) => text.repeat(20_000 / text.len().max(1)).into(),
                        other => other,
                    };
                }
                one(&name, value)
            }
            Some(Limit::Tasks) => one("tasks", json!({"add": vec!["t"; self.near(Limit::Tasks) as usize]})),
            Some(Limit::Children) => {
                one("spawn", json!({"children": vec![json!({"task": "t"}); self.near(Limit::Children) as usize]}))
            }
            Some(_) => vec![self.external_call()],
            None => (0..self.rng.u8(..4))
                .map(|_| if self.rng.u8(..3) == 0 { self.patch() } else { self.external_call() })
                .collect(),
        }
    }

    fn usage(&mut self, aim: Option<Limit>) -> Option<Usage> {
        let input = match (aim, self.spec.price) {
            (Some(Limit::TokensPerEpisode), _) => self.near(Limit::TokensPerEpisode),
            (Some(Limit::CostPerEpisode), Some(price)) => {
                (self.near(Limit::CostPerEpisode).saturating_mul(1_000_000) / price.input.max(1)).min(COUNT_MAX)
            }
            _ if self.strays(30) => [COUNT_MAX, u64::MAX][self.rng.usize(..2)],
            _ => self.rng.u64(..100),
        };
        let output = if self.spec.price.is_some_and(|price| price.input == 0) { input } else { 0 };
        (!self.strays(10)).then_some(Usage::new(input, output))
    }

    fn reply(&mut self) -> Move {
        let any_limit = Limit::ALL[self.rng.usize(..Limit::ALL.len())];
        // Megabytes are slow to play, so wandering cases seldom send them.
        let is_large = matches!(any_limit, Limit::ReplyBytes | Limit::MemoryBytes)
            && self.spec.limits.allowed(any_limit) > 1 << 17;
        let aim = self.aim.or(self.strays(if is_large { 100 } else { 4 }).then_some(any_limit));
        let mut calls = self.calls(aim);
        if self.strays(8) {
            calls.extend(calls.first().cloned());
        }
        let text = if self.strays(5) { any(&mut self.rng, 6) } else { "Done.".into() };
        let calls: Vec<Value> = calls
            .into_iter()
            .map(|(name, arguments)| json!({"function": {"name": name, "arguments": arguments}}))
            .collect();
        let finish = if self.strays(10) {
            [Finish::Length, Finish::Pause, Finish::Malformed][self.rng.usize(..3)]
        } else {
            Finish::Stop
        };
        let bytes = if aim == Some(Limit::ReplyBytes) { self.near(Limit::ReplyBytes) } else { 0 };
        Move::Reply {
            message: json!({"content": text, "tool_calls": calls}).to_string(),
            bytes,
            finish,
            usage: self.usage(aim),
        }
    }
}
