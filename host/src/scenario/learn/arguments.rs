//! Learns where each argument comes from.
//!
//! An argument is explained, in order of preference, as a known variable, as a text, an object or a list that is built
//! from variables, or as a constant. If it is none of these, the plan hands over there.
//!
//! Throughout, `cells` holds the value from each run, and `place` names the argument in a warning.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use reseal_wire::json::{self, Raw};

use super::{Learner, may_vary};
use crate::{
    scenario::{
        plan::Argument,
        template::Template,
        values::{JsonType, all_equal, as_text, is_empty_container},
        words,
    },
    toml_file,
};

/// Objects and lists at this depth are not taken apart, which bounds the recursion.
const NESTING_MAX: usize = 16;
/// The note on an unknown argument quotes only this much of each value, so that the plan stays readable.
const QUOTED_CHARS_MAX: usize = 60;

impl Learner<'_> {
    /// Learns each member of an object.
    pub(super) fn learn_members(&mut self, cells: &[Raw<'_>], place: &str, depth: usize) -> IndexMap<String, Argument> {
        let mut members = IndexMap::new();
        for (key, _) in cells[0].members() {
            let inner: Vec<Raw<'_>> = cells.iter().map(|cell| cell.get(&key)).collect();
            let argument = self.learn_argument(&inner, &format!("{place}{key}"), depth + 1);
            members.insert(key, argument);
        }
        members
    }

    /// Learns each item of a list.
    fn learn_items(&mut self, cells: &[Raw<'_>], place: &str, depth: usize) -> Vec<Argument> {
        let mut items = Vec::new();
        for index in 0..cells[0].items().count() {
            let inner: Vec<Raw<'_>> = cells.iter().filter_map(|cell| cell.items().nth(index)).collect();
            items.push(self.learn_argument(&inner, &format!("{place}[{index}]"), depth + 1));
        }
        items
    }

    fn learn_argument(&mut self, cells: &[Raw<'_>], place: &str, depth: usize) -> Argument {
        let values: Vec<String> = cells.iter().copied().map(as_text).collect();
        // In a single run, an empty list or object would match any other by chance.
        if may_vary(&values)
            && !is_empty_container(&values.concat())
            && let Some(argument) = self.derive_from_variables(cells, &values, place, depth)
        {
            return argument;
        }
        if all_equal(&values) {
            return constant(cells[0]);
        }
        self.warnings.push(format!("{place} cannot be worked out, so the model takes over there"));
        let quoted: Vec<String> = values.iter().map(|value| format!("{value:.QUOTED_CHARS_MAX$}")).collect();
        Argument::Unknown(format!("it was {}", quoted.join(", then ")))
    }

    /// Explains an argument as one variable, or else as something that is built from variables.
    fn derive_from_variables(
        &mut self,
        cells: &[Raw<'_>],
        values: &[String],
        place: &str,
        depth: usize,
    ) -> Option<Argument> {
        let shared_type = JsonType::shared_by(cells);
        if let Some(argument) = self.derive_from_one_variable(values, shared_type) {
            return Some(argument);
        }
        let can_take_apart = depth < NESTING_MAX && have_same_shape(cells);
        match shared_type? {
            JsonType::String => {
                let template = self.template_for(values)?;
                let has_placeholder = template.names().next().is_some();
                has_placeholder.then_some(Argument::Text(template))
            }
            JsonType::Object if can_take_apart => {
                Some(Argument::Object(self.learn_members(cells, &format!("{place}."), depth)))
            }
            JsonType::List if can_take_apart => Some(Argument::List(self.learn_items(cells, place, depth))),
            _ => None,
        }
    }

    fn derive_from_one_variable(&mut self, values: &[String], shared_type: Option<JsonType>) -> Option<Argument> {
        let mut index = self.find_variable(values);
        if index.is_none() && shared_type == Some(JsonType::Number) {
            // A model may write 12.5 where the prompt had 12.50.
            index = self.variables.iter().position(|variable| are_same_numbers(&variable.values, values));
        }
        let name = self.use_variable(index?);
        Some(match shared_type {
            Some(JsonType::Number) => Argument::Number(Template::placeholder(name)),
            Some(JsonType::String) => Argument::Text(Template::placeholder(name)),
            _ => Argument::Value(name),
        })
    }
}

fn are_same_numbers(left: &[String], right: &[String]) -> bool {
    left.iter().zip(right).all(|(left, right)| words::are_same_number(left, right))
}

/// Whether the values all have the same keys, or the same number of items.
fn have_same_shape(cells: &[Raw<'_>]) -> bool {
    let first = shape(cells[0]);
    cells[1..].iter().all(|cell| shape(*cell) == first)
}

fn shape(value: Raw<'_>) -> (BTreeSet<String>, usize) {
    (value.members().map(|(key, _)| key).collect(), value.items().count())
}

/// A constant as a TOML value if that gives back the same JSON, and otherwise as JSON text.
fn constant(value: Raw<'_>) -> Argument {
    let written = value.to_string();
    let minified = json::minify(&written).unwrap_or(written);
    match serde_json::from_str::<toml::Value>(&minified) {
        Ok(value) if value.is_str() || toml_file::to_json(&value).is_ok_and(|json| json == minified) => {
            Argument::Constant(value)
        }
        _ => Argument::Json(minified),
    }
}
