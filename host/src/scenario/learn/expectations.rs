//! Learns what to capture from each JSON result, and what the result must look like for the plan to continue.

use indexmap::IndexSet;
use reseal_wire::json::Raw;

use super::{Learner, ResultColumn};
use crate::scenario::{
    columns::{Column, keys_within},
    template::Template,
    values::{all_equal, is_empty_container},
    words,
};

/// A key that contains one of these words probably says how the call went.
const STATUS_WORDS: [&str; 7] = ["status", "state", "error", "outcome", "success", "warning", "message"];
/// An expected value is copied into the plan, so a longer one is left unchecked.
const EXPECTED_BYTES_MAX: usize = 500;

/// The keys that a step's results may have.
///
/// Returns `None` if a result is plain text, or if no single result has all the keys. In that case the keys are
/// probably data, such as ids.
pub(super) fn shared_keys(documents: &[String]) -> Option<Vec<String>> {
    if documents.iter().any(|json| json.starts_with('"')) {
        return None;
    }
    let keys_by_run: Vec<IndexSet<String>> = documents.iter().map(|json| keys_within(Raw::parse(json))).collect();
    let all_keys: IndexSet<&String> = keys_by_run.iter().flatten().collect();
    let one_has_all = keys_by_run.iter().any(|keys| keys.len() == all_keys.len());
    one_has_all.then(|| all_keys.into_iter().cloned().collect())
}

fn is_status(column: &Column) -> bool {
    let key = column.key.to_lowercase();
    column.is_word
        && STATUS_WORDS.iter().any(|word| key.contains(word))
        && !column.values.iter().any(|value| words::has_digit(value))
}

impl Learner<'_> {
    /// Captures each variable that the plan uses from every place that holds it, so that those places must agree.
    pub(super) fn add_takes(&mut self) {
        for variable in &self.variables {
            let Some(name) = &variable.name else { continue };
            for ResultColumn { step_index, column } in &variable.sources {
                let result = &mut self.scenario.steps[*step_index].result;
                let is_in_template = result.text.iter().flat_map(Template::names).any(|captured| captured == name);
                if !is_in_template {
                    result.take.entry(column.pointer.clone()).or_insert_with(|| name.clone());
                }
                // The list must not be longer than it was, since the model might then have chosen another item.
                for end in &column.list_ends {
                    result.expect.insert(end.clone(), vec!["null".into()]);
                }
                if column.is_in_uneven_list {
                    let number = step_index + 1;
                    let pointer = &column.pointer;
                    self.warnings.push(format!("step {number}: {pointer} is taken, whatever else its list holds"));
                }
            }
        }
    }

    /// Restricts places in the results to their recorded values. This must run after [`Self::add_takes`].
    pub(super) fn add_expectations(&mut self) {
        for place in &self.result_columns {
            if self.should_expect(place) {
                let distinct: IndexSet<String> = place.column.values.iter().cloned().collect();
                let result = &mut self.scenario.steps[place.step_index].result;
                result.expect.insert(place.column.pointer.clone(), distinct.into_iter().collect());
            }
        }
    }

    fn should_expect(&self, place: &ResultColumn) -> bool {
        let column = &place.column;
        let takes = &self.scenario.steps[place.step_index].result.take;
        if column.values[0].len() > EXPECTED_BYTES_MAX {
            return false;
        }
        // In a list whose length varies, only an item that the plan takes from is checked.
        if column.is_in_uneven_list && !takes.keys().any(|pointer| pointer.starts_with(&column.item_prefix)) {
            return false;
        }
        let is_taken = takes.contains_key(&column.pointer);
        let is_flag = column.is_flag || column.values.iter().all(|value| is_empty_container(value));
        if column.values.len() == 1 {
            // A value that the answer reports from a final read is what the person asked for, so it may differ.
            let is_last_step = place.step_index + 1 == self.job.steps.len();
            let is_reported = is_taken && is_last_step && self.job.ends_in_read;
            (is_status(column) || is_flag) && !is_reported
        } else if all_equal(&column.values) {
            column.is_word || is_flag
        } else {
            is_status(column) && !is_taken
        }
    }
}
