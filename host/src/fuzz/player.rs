//! Chooses the moves of one case.
//!
//! The player mostly gives the run what it waits for. A case that has an aim pushes that one limit, and otherwise
//! behaves well. A case without an aim sometimes strays: it sends an unexpected event, invalid arguments or an extreme
//! size. The model's replies are chosen in `replies`.

use std::collections::BTreeSet;

use fastrand::Rng;
use reseal_kernel::{COUNT_MAX, CallState, Event, Limit, Spec, State, Status};

use super::{
    moves::Move,
    values::{any_value, pick},
};

/// A case without an aim has a random number of moves below this.
const RANDOM_MOVES_LIMIT: u32 = 80;
/// A budget is spent a little at a time, so a case that aims at one may need many moves.
const BUDGET_MOVES_MAX: u32 = 5000;
/// Any other limit is reached within a few moves or not at all.
const LIMIT_MOVES_MAX: u32 = 60;
/// Once a case has reached its aim, this is enough to grant more and to reach it again.
const MOVES_AFTER_REACHING: u32 = 12;
/// A grant so large that a budget stays out of the way of the case's aim.
const AMPLE_GRANT: u64 = 1 << 40;
/// An input or a result that tests no limit is smaller than this.
const ORDINARY_BYTES_LIMIT: u64 = 2000;
/// The sizes that test a limit: one below it, the limit itself, and one above it.
const BOUNDARY_SIZES: u64 = 3;

pub(super) struct Player<'a> {
    pub(super) spec: &'a Spec,
    pub(super) rng: Rng,
    /// The limit that this case tries to reach.
    pub(super) aim: Option<Limit>,
    moves_left: u32,
    /// Cycles through the boundary sizes.
    boundary_turn: u64,
}

impl<'a> Player<'a> {
    pub(super) fn new(spec: &'a Spec, mut rng: Rng, aim: Option<Limit>) -> Self {
        let moves_left = match aim {
            Some(limit) if limit.is_budget() => BUDGET_MOVES_MAX,
            Some(_) => LIMIT_MOVES_MAX,
            None => rng.u32(2..RANDOM_MOVES_LIMIT),
        };
        let boundary_turn = if aim.is_some() { 0 } else { rng.u64(..BOUNDARY_SIZES) };
        Self { spec, rng, aim, moves_left, boundary_turn }
    }

    /// The next move, or `None` when the case is over.
    pub(super) fn next_move(&mut self, status: &Status, limits_reached: &BTreeSet<Limit>) -> Option<Move> {
        if self.aim.is_some_and(|aim| limits_reached.contains(&aim)) {
            self.moves_left = self.moves_left.min(MOVES_AFTER_REACHING);
        }
        self.moves_left = self.moves_left.checked_sub(1)?;
        if self.strays(5) {
            return Some(self.arbitrary_move(status.calls.len()));
        }
        Some(self.awaited_move(status))
    }

    /// Whether to do something unusual. A case without an aim does so one time in `times`, and any other never does.
    pub(super) fn strays(&mut self, times: u32) -> bool {
        self.aim.is_none() && self.rng.u32(..times) == 0
    }

    /// The next of the boundary sizes for `limit`.
    pub(super) fn near(&mut self, limit: Limit) -> u64 {
        let offset = self.boundary_turn % BOUNDARY_SIZES;
        self.boundary_turn += 1;
        (self.spec.limits.allowed(limit) + offset).saturating_sub(1).min(COUNT_MAX)
    }

    /// A move of the kind that the run waits for.
    fn awaited_move(&mut self, status: &Status) -> Move {
        if let Some(limit) = status.halt.and_then(|halt| halt.limit()) {
            let is_in_the_way = self.aim.is_some_and(|aim| aim != limit);
            let amount = if is_in_the_way { AMPLE_GRANT } else { self.rng.u64(1..3) };
            return Move::Plain(Event::grant(limit, amount));
        }
        match status.state {
            State::Halted => Move::Plain(Event::Resume),
            State::Model => self.reply(),
            State::Tools => {
                let call = self.pick_call(status, CallState::Ready);
                let bytes = self.payload_size(&[Limit::ResultBytes, Limit::ResultBytesShown]);
                Move::Result { call, bytes, error: self.strays(4) }
            }
            State::Approval => self.decision(status),
            State::Unknown => {
                let call = self.pick_call(status, CallState::Unknown);
                Move::Resolve { call, retry: self.rng.bool() }
            }
            State::Check => Move::Check { passed: self.aim != Some(Limit::FailedChecks) && self.rng.bool() },
            State::Children => Move::EndChild,
            _ => Move::Input { bytes: self.payload_size(&[Limit::InputBytes]) },
        }
    }

    /// Approves a call. A case that strays denies the call instead, or edits its arguments.
    fn decision(&mut self, status: &Status) -> Move {
        let call = self.pick_call(status, CallState::Approval);
        let strays = self.strays(3);
        let prefers_denial = self.rng.bool();
        if !strays {
            Move::Approve { call, arguments: None }
        } else if prefers_denial {
            Move::Deny { call }
        } else {
            Move::Approve { call, arguments: Some(self.arguments_for(&status.calls[call].name)) }
        }
    }

    /// The index of a random open call that is in `state`.
    fn pick_call(&mut self, status: &Status, state: CallState) -> usize {
        let indexes: Vec<usize> = (0..status.calls.len()).filter(|index| status.calls[*index].state == state).collect();
        self.rng.choice(indexes).unwrap_or(0)
    }

    /// A size that tests one of `limits`, or else an ordinary size that is within the first of them.
    fn payload_size(&mut self, limits: &[Limit]) -> u64 {
        let mut tested = self.aim.filter(|aim| limits.contains(aim));
        if self.strays(8) {
            tested = Some(pick(&mut self.rng, limits));
        }
        // This is drawn even if it is not used, so that seeds keep their meaning.
        let ordinary = self.rng.u64(..ORDINARY_BYTES_LIMIT);
        match tested {
            Some(limit) => self.near(limit),
            None => ordinary.min(self.spec.limits.allowed(limits[0])),
        }
    }

    /// A move that takes no account of what the run waits for.
    fn arbitrary_move(&mut self, open_calls: usize) -> Move {
        // The range includes one index that names no open call.
        let call = self.rng.usize(..=open_calls);
        let flag = self.rng.bool();
        match self.rng.u8(..12) {
            0 => Move::Input { bytes: 1 },
            1 => self.reply(),
            2 => Move::Result { call, bytes: 1, error: flag },
            3 if flag => Move::Approve { call, arguments: Some(any_value(&mut self.rng, 0).to_string()) },
            3 => Move::Approve { call, arguments: None },
            4 => Move::Resolve { call, retry: flag },
            5 => {
                let events = [Event::Cancel, Event::Adopt, Event::Resume, Event::Overflow, Event::Start];
                Move::Plain(pick(&mut self.rng, &events))
            }
            6 => {
                let limit = self.any_limit();
                let amount = pick(&mut self.rng, &[0, 1, COUNT_MAX, u64::MAX]);
                Move::Plain(Event::grant(limit, amount))
            }
            7 if flag => Move::Check { passed: true },
            7 => Move::EndChild,
            8 => Move::Restart,
            _ => Move::Again { is_stale: flag },
        }
    }

    pub(super) fn any_limit(&mut self) -> Limit {
        Limit::ALL[self.rng.usize(..Limit::ALL.len())]
    }
}
