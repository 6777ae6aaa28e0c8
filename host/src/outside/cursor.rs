//! Tracks which sealed steps one execution of the program has asked for. It does no I/O.
//!
//! Threads and tasks may ask in any order, so a cursor is a set rather than a position. A sealed step cannot depend on
//! one that was never sealed. So a program that has not changed asks for every sealed step, even while a new step is
//! kept waiting. That is how a new step is told from a changed one.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::{
    history::{Entry, EntryNumber, History, Scope},
    identity::Identity,
};

#[derive(Default)]
pub(super) struct Cursor {
    /// The entries that have had no final answer, oldest first.
    unanswered: HashMap<(Scope, Identity), VecDeque<EntryNumber>>,
    /// The entries that the program has not asked for. One that waits for a person is asked for, but unanswered.
    unasked: HashMap<Scope, BTreeSet<EntryNumber>>,
    pub(super) has_answered_reply: bool,
    /// Whether a call that no reply asked for has been answered.
    pub(super) has_answered_plain_call: bool,
}

impl Cursor {
    /// A cursor before the first step of `history`.
    pub(super) fn new(history: &History) -> Self {
        let mut cursor = Self::default();
        for (number, entry) in history.entries.iter().enumerate() {
            cursor.add_unanswered(history, number);
            cursor.unasked.entry(entry.scope).or_default().insert(number);
        }
        cursor
    }

    pub(super) fn add_unanswered(&mut self, history: &History, number: EntryNumber) {
        let entry = &history.entries[number];
        self.unanswered.entry((entry.scope, entry.identity)).or_default().push_back(number);
    }

    /// Takes back the answer to a call that got no result, so that the next equal call matches it.
    pub(super) fn put_back(&mut self, history: &History, number: EntryNumber) {
        let entry = &history.entries[number];
        self.unanswered.entry((entry.scope, entry.identity)).or_default().push_front(number);
    }

    /// The unanswered entries that match, oldest first.
    pub(super) fn matches(&self, wanted: (Scope, Identity)) -> impl Iterator<Item = EntryNumber> {
        self.unanswered.get(&wanted).into_iter().flatten().copied()
    }

    /// Records that the program has asked for an entry, and says whether that is the first time.
    pub(super) fn mark_asked(&mut self, history: &History, number: EntryNumber) -> bool {
        self.unasked.get_mut(&history.entries[number].scope).is_some_and(|unasked| unasked.remove(&number))
    }

    /// Records that an entry has had its final answer, so that an equal step matches the next one.
    pub(super) fn mark_answered(&mut self, history: &History, number: EntryNumber) {
        let entry = &history.entries[number];
        self.forget(history, number);
        match entry.call() {
            Some(call) => self.has_answered_plain_call |= call.asked_by.is_none(),
            None => self.has_answered_reply = true,
        }
    }

    fn forget(&mut self, history: &History, number: EntryNumber) {
        let entry = &history.entries[number];
        if let Some(candidates) = self.unanswered.get_mut(&(entry.scope, entry.identity))
            && let Some(position) = candidates.iter().position(|candidate| *candidate == number)
        {
            candidates.remove(position);
        }
        self.mark_asked(history, number);
    }

    /// The entries of `scope` that the program has not asked for, oldest first.
    pub(super) fn unasked(&self, scope: Scope) -> impl Iterator<Item = EntryNumber> {
        self.unasked.get(&scope).into_iter().flatten().copied()
    }

    /// Passes over the top-level entries that have not been asked for, and that `is_past` holds for.
    pub(super) fn skip(&mut self, history: &History, is_past: impl Fn(&Entry) -> bool) {
        let past = self.unasked(None).take_while(|number| is_past(&history.entries[*number]));
        for number in past.collect::<Vec<_>>() {
            self.forget(history, number);
        }
    }
}
