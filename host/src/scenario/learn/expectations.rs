//! Learns what each result must look like for the plan to go on.

use indexmap::IndexSet;

use super::{Learner, Variable};
use crate::{
    json::Raw,
    scenario::{
        columns::{Column, are_equal, keys_within},
        template::Template,
        words,
    },
};

/// A key with one of these in it says how a call went.
const VERDICTS: [&str; 7] = ["status", "state", "error", "outcome", "success", "warning", "message"];
const EXPECTED_BYTES_MAX: usize = 500;

/// The keys of the results, unless they seem to be data: no one result has them all.
pub(super) fn shared_keys(documents: &[String]) -> Option<Vec<String>> {
    let each: Vec<IndexSet<String>> = documents.iter().map(|text| keys_within(Raw::parse(text))).collect();
    let all: IndexSet<&String> = each.iter().flatten().collect();
    let is_shared = each.iter().any(|keys| keys.len() == all.len()) && documents.iter().all(|it| !it.starts_with('"'));
    is_shared.then(|| all.into_iter().cloned().collect())
}

impl Learner<'_> {
    pub(super) fn add_takes(&mut self) {
        for Variable { name, places, .. } in &self.variables {
            for (name, (at, column)) in name.iter().flat_map(|name| places.iter().map(move |place| (name, place))) {
                let (number, result) = (at + 1, &mut self.scenario.steps[*at].result);
                if result.text.iter().flat_map(Template::names).all(|captured| captured != name) {
                    result.take.entry(column.pointer.clone()).or_insert(name.clone());
                }
                // With more to choose from, the model might have chosen otherwise.
                result.expect.extend(column.list_ends.iter().map(|end| (end.clone(), vec!["null".into()])));
                if column.is_in_uneven_list {
                    let pointer = &column.pointer;
                    self.warnings.push(format!("step {number}: {pointer} is taken, whatever else its list holds"));
                }
            }
        }
    }

    pub(super) fn add_expectations(&mut self) {
        let last = self.job.steps.len() - 1;
        for (at, column) in &self.columns {
            let (result, Column { pointer, values, .. }) = (&mut self.scenario.steps[*at].result, column);
            let is_taken = result.take.contains_key(pointer);
            let is_verdict = VERDICTS.iter().any(|verdict| column.key.to_lowercase().contains(verdict))
                && column.is_word
                && values.iter().all(|value| !words::has_digit(value));
            let is_switch = column.is_switch || values.iter().all(|value| ["[]", "{}"].contains(&value.as_str()));
            let is_fixed = match values.len() {
                1 => (is_verdict || is_switch) && !(is_taken && *at == last && self.job.ends_in_read),
                _ if are_equal(values) => column.is_word || is_switch,
                _ => is_verdict && !is_taken,
            };
            let is_beside_taken = || result.take.keys().any(|taken| taken.starts_with(&column.item));
            if is_fixed && (!column.is_in_uneven_list || is_beside_taken()) && values[0].len() <= EXPECTED_BYTES_MAX {
                result
                    .expect
                    .insert(pointer.clone(), values.iter().cloned().collect::<IndexSet<_>>().into_iter().collect());
            }
        }
    }
}
