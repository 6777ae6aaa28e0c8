//! Learns where each argument comes from.

use indexmap::IndexMap;

use super::{Learner, Variable};
use crate::{
    json::Raw,
    scenario::{
        columns::are_equal,
        plan::Argument,
        template::{Piece, Template, shown},
        words,
    },
    toml_file,
};

const NESTING_MAX: usize = 16;

fn constant(value: Raw<'_>) -> Argument {
    let json = crate::json::minify(&value.to_string()).map_or_else(|_| value.to_string(), String::from);
    let fits = |it: &toml::Value| it.is_str() || toml_file::to_json(it).is_ok_and(|written| written == json);
    serde_json::from_str(&json).ok().filter(fits).map_or(Argument::Json(json.clone()), Argument::Constant)
}

impl Learner<'_> {
    pub(super) fn members(&mut self, cells: &[Raw<'_>], place: &str, depth: usize) -> IndexMap<String, Argument> {
        let member = |(key, _): (String, Raw<'_>)| {
            let inner: Vec<Raw<'_>> = cells.iter().map(|cell| cell.get(&key)).collect();
            let argument = self.argument(&inner, &format!("{place}{key}"), depth + 1);
            (key, argument)
        };
        cells[0].members().map(member).collect()
    }

    fn argument(&mut self, cells: &[Raw<'_>], place: &str, depth: usize) -> Argument {
        let values: Vec<String> = cells.iter().copied().map(shown).collect();
        let all_start = |marks: &str| cells.iter().all(|cell| cell.to_string().starts_with(|it| marks.contains(it)));
        let keys = |cell: &Raw<'_>| cell.members().map(|(key, _)| key).collect::<std::collections::BTreeSet<_>>();
        let same_outline = |it: &Raw<'_>| (keys(it), it.items().count()) == (keys(&cells[0]), cells[0].items().count());
        let splits = depth < NESTING_MAX && cells.iter().all(same_outline);
        let is_equal =
            |known: &Variable| known.values.iter().zip(&values).all(|(it, other)| words::are_same_number(it, other));
        let by_value = || self.variables.iter().position(is_equal).filter(|_| all_start("-0123456789"));
        let found = match self.variables.iter().position(|variable| variable.values == values).or_else(by_value) {
            _ if !self.may_vary(&values) || ["[]", "{}"].contains(&values.concat().as_str()) => None,
            Some(at) if all_start("-0123456789") => Some(Argument::Number(Template(vec![Piece::Name(self.name(at))]))),
            Some(at) if all_start("\"") => Some(Argument::Text(Template(vec![Piece::Name(self.name(at))]))),
            Some(at) => Some(Argument::Value(self.name(at))),
            None if all_start("\"") => self.text(&values).filter(|it| it.names().next().is_some()).map(Argument::Text),
            None if splits && all_start("{") => {
                Some(Argument::Object(self.members(cells, &format!("{place}."), depth)))
            }
            None if splits && all_start("[") => {
                let item = |at: usize| {
                    let inner: Vec<Raw<'_>> = cells.iter().filter_map(|cell| cell.items().nth(at)).collect();
                    self.argument(&inner, &format!("{place}[{at}]"), depth + 1)
                };
                Some(Argument::List((0..cells[0].items().count()).map(item).collect()))
            }
            None => None,
        };
        found.unwrap_or_else(|| if are_equal(&values) { constant(cells[0]) } else { self.unknown(place, &values) })
    }

    fn unknown(&mut self, place: &str, values: &[String]) -> Argument {
        self.warnings.push(format!("{place} cannot be worked out, so the model takes over there"));
        Argument::Unknown(format!(
            "it was {}",
            values.iter().map(|it| format!("{it:.60}")).collect::<Vec<_>>().join(", then ")
        ))
    }
}
