//! Chooses which of a recorded program's conversations is tested.

use std::collections::HashMap;

use reseal_kernel::Role;

use crate::LogEntry;

/// What the other conversations hold.
#[derive(Default)]
pub(super) struct LeftOut {
    pub(super) replies: usize,
    pub(super) calls: usize,
}

/// Drops the observed steps of all conversations but one.
pub(super) fn keep_main_conversation(entries: &mut Vec<LogEntry>) -> LeftOut {
    let mut left_out = LeftOut::default();
    let mut wanted_step = end_of_main_conversation(entries);
    entries.reverse();
    entries.retain(|entry| {
        let Some(role) = entry.role else { return true };
        let is_wanted = entry.step <= wanted_step;
        if is_wanted {
            wanted_step = entry.follows.unwrap_or(entry.step);
        } else {
            left_out.replies += usize::from(role == Role::Assistant);
            left_out.calls += entry.calls.len();
        }
        is_wanted
    });
    entries.reverse();
    left_out
}

/// The main conversation is the latest. If that has no calls, as when an agent asks for a title, it is the one with the
/// most calls.
fn end_of_main_conversation(entries: &[LogEntry]) -> u64 {
    let mut calls_up_to = HashMap::new();
    let mut latest = 0;
    for entry in entries.iter().filter(|entry| entry.role.is_some()) {
        let earlier_calls = calls_up_to.get(&entry.follows.unwrap_or(latest)).copied().unwrap_or(0);
        calls_up_to.insert(entry.step, earlier_calls + entry.calls.len());
        latest = entry.step;
    }
    if calls_up_to.get(&latest) != Some(&0) {
        return latest;
    }
    calls_up_to.into_iter().max_by_key(|(step, calls)| (*calls, *step)).map_or(latest, |(step, _)| step)
}
