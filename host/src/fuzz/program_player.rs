//! Chooses the moves of a program that owns its loop, and of the person who oversees it.

use std::collections::BTreeMap;

use fastrand::Rng;
use reseal_kernel::{CallState, Effect, Event, Limit, Outside, Spec, State, Status, Usage};

use super::{
    moves::Move,
    values::{UNKNOWN_NAME, pick},
};

/// The limits that apply to an outside loop. The others concern the prompt, the schemas or the kernel's own tools.
pub(super) const PROGRAM_LIMITS: [Limit; 8] = [
    Limit::ModelCallsPerEpisode,
    Limit::ModelCallsPerActivation,
    Limit::ExternalCallsPerEpisode,
    Limit::TokensPerEpisode,
    Limit::CostPerEpisode,
    Limit::InputBytes,
    Limit::ReplyBytes,
    Limit::ResultBytes,
];

const RANDOM_MOVES: u64 = 80;
/// A case that aims at a budget gives up after this many moves. It is enough for the default of 200 replies.
const AIMED_MOVES: u64 = 1000;

/// The tools that the program calls: those that its definition names, and one that it does not.
fn tool_names(outside: &Outside) -> impl Iterator<Item = &str> {
    outside.ask.iter().chain(outside.effects.keys()).map(String::as_str).chain([UNKNOWN_NAME])
}

/// The effects for an amendment. Each tool that the program calls gets a random one, or is not listed.
pub(super) fn random_effects(rng: &mut Rng, outside: &Outside) -> BTreeMap<String, Effect> {
    let mut effects = BTreeMap::new();
    for name in tool_names(outside) {
        if let Some(effect) = pick(rng, &[None, Some(Effect::Read), Some(Effect::Idempotent), Some(Effect::Write)]) {
            effects.insert(name.to_owned(), effect);
        }
    }
    effects
}

pub(super) struct ProgramPlayer<'a> {
    spec: &'a Spec,
    names: Vec<&'a str>,
    rng: Rng,
    aim: Option<Limit>,
    moves_made: u64,
}

impl<'a> ProgramPlayer<'a> {
    pub(super) fn new(spec: &'a Spec, outside: &'a Outside, rng: Rng, aim: Option<Limit>) -> Self {
        Self { spec, names: tool_names(outside).collect(), rng, aim, moves_made: 0 }
    }

    /// The next move, or `None` at the end of the case. `has_reached_aim` ends the aimed part of it.
    pub(super) fn next_move(&mut self, status: &Status, has_reached_aim: bool) -> Option<Move> {
        self.moves_made += 1;
        if let Some(limit) = self.aim {
            if !has_reached_aim && self.moves_made < AIMED_MOVES {
                return Some(self.move_towards(limit, status));
            }
            self.aim = None;
            self.moves_made = 0;
        }
        // A cancelled run takes nothing more, which a few moves are enough to show.
        let is_over = status.state == State::Idle && self.rng.u8(..4) == 0;
        (self.moves_made < RANDOM_MOVES && !is_over).then(|| self.random_move(status))
    }

    /// Sizes and amounts are tried at the limit first, and then one past it.
    fn move_towards(&mut self, limit: Limit, status: &Status) -> Move {
        let allowed = self.spec.limits.allowed(limit);
        let size = allowed + u64::from(self.moves_made > 3);
        let reply = |bytes, tokens| Move::ProgramReply { bytes, usage: Some(Usage::new(tokens, tokens)) };
        let read = Move::ProgramCall { name: UNKNOWN_NAME.into(), effect: Effect::Read, bytes: 0 };
        let is_odd = self.moves_made % 2 == 1;
        match (limit, status.calls.first().map(|call| call.state)) {
            (Limit::InputBytes, _) => reply(size, 0),
            (_, Some(CallState::Approval)) => Move::Approve { call: 0, arguments: None },
            (_, Some(CallState::Queued)) => Move::Launch { call: 0 },
            (Limit::ResultBytes, Some(_)) => Move::Result { call: 0, bytes: size, error: false },
            (_, Some(_)) => Move::Result { call: 0, bytes: 0, error: false },
            (Limit::ReplyBytes, None) => {
                Move::ProgramCall { name: UNKNOWN_NAME.into(), effect: Effect::Read, bytes: size }
            }
            (Limit::ResultBytes | Limit::ExternalCallsPerEpisode, None) => read,
            _ if is_odd => Move::Plain(Event::ProgramRequest),
            (Limit::TokensPerEpisode | Limit::CostPerEpisode, _) => reply(0, 1 << (self.moves_made / 2).min(40)),
            // A result starts a new activation, so that the episode's budget can be reached first.
            (Limit::ModelCallsPerEpisode, _) if self.moves_made % 20 == 2 => read,
            _ => reply(0, 0),
        }
    }

    fn random_move(&mut self, status: &Status) -> Move {
        let rng = &mut self.rng;
        // One index is past the end, so some moves name a call that is not open.
        let call = rng.usize(..=status.calls.len());
        match rng.u8(..100) {
            0..20 => {
                let effect = pick(rng, &[Effect::Read, Effect::Idempotent, Effect::Write]);
                Move::ProgramCall { name: pick(rng, &self.names).into(), effect, bytes: 0 }
            }
            20..30 => {
                let usage = (rng.u8(..10) > 0).then(|| Usage::new(rng.u64(..500), rng.u64(..500)));
                Move::ProgramReply { bytes: rng.u64(..100), usage }
            }
            30..35 => Move::Plain(Event::ProgramRequest),
            35..50 => Move::Launch { call },
            50..63 => Move::Result { call, bytes: rng.u64(..100), error: rng.bool() },
            63..74 => Move::Approve { call, arguments: pick(rng, &[None, Some("{}"), Some("{")]).map(Into::into) },
            74..77 => Move::Deny { call },
            77..83 => Move::Resolve { call, retry: rng.bool() },
            83..88 => Move::Restart,
            88..91 => Move::Again { is_stale: rng.bool() },
            91..94 => Move::Plain(Event::grant(pick(rng, &PROGRAM_LIMITS), rng.u64(..1000))),
            94..97 => Move::Plain(Event::program_end(None)),
            97..99 => Move::Plain(Event::Adopt),
            _ => pick(rng, &[Move::Plain(Event::Cancel), Move::Input { bytes: 1 }, Move::Check { passed: true }]),
        }
    }
}
