//! The keyword index behind `tool_search`.
//!
//! The ranking decides which tools a search reveals, and those are sealed, so it is part of the rules version.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};
use core::cmp::Reverse;

use crate::{Blocks, Error, definition::Definition, offer::Offer, wording};

/// Only the start of a description is indexed, which bounds the work for each tool.
const INDEXED_BYTES_MAX: usize = 2048;
/// Bounds the work of one search. The words that count are the first in sorted order.
const QUERY_WORDS_MAX: usize = 32;
/// A word in a tool's name says more about the tool than a word in its description.
const NAME_WEIGHT: u64 = 3;
const DESCRIPTION_WEIGHT: u64 = 1;
/// A final `s` is removed only if this many bytes remain, so that words such as `is` and `aws` keep theirs.
const STEM_BYTES_MIN: usize = 3;

/// The tools that a search can reveal. Each is identified by its index in the definition.
#[derive(Debug, Default)]
pub(crate) struct Index {
    /// For each word, the tools that have it and its weight in each.
    words: BTreeMap<String, BTreeMap<u32, u64>>,
    /// Each tool's line in the result of a search.
    summaries: BTreeMap<u32, String>,
}

impl Index {
    pub(crate) fn build(definition: &Definition, blocks: &Blocks) -> Result<Self, Error> {
        let none_found = BTreeSet::new();
        let offer = Offer::new(definition, &none_found);
        blocks.require(offer.searchable().map(|(_, tool)| tool.descriptor.cid()))?;

        let mut index = Self::default();
        for (position, stamped) in offer.searchable() {
            let tool = stamped.load(blocks)?;
            let end = tool.description.floor_char_boundary(INDEXED_BYTES_MAX);
            index.add_words(position, &tool.name, NAME_WEIGHT);
            index.add_words(position, &tool.description[..end], DESCRIPTION_WEIGHT);
            index.summaries.insert(position, wording::found_tool(&tool));
        }
        Ok(index)
    }

    fn add_words(&mut self, tool: u32, text: &str, weight: u64) {
        for word in words(text) {
            let tools = self.words.entry(word).or_default();
            *tools.entry(tool).or_default() += weight;
        }
    }

    /// The tools that share a word with `query`, best first.
    ///
    /// An exact name comes first. The rest are ordered by score, in which rare words count for more, then by the
    /// length of their names, and then by their order in the definition.
    pub(crate) fn search(&self, query: &str, definition: &Definition) -> Vec<u32> {
        let mut scores = BTreeMap::<u32, u64>::new();
        for word in words(query).iter().take(QUERY_WORDS_MAX) {
            let Some(tools) = self.words.get(word) else { continue };
            // This is the inverse document frequency. Doubling makes it 1, not 0, for a word that every tool has.
            let rarity = u64::from((2 * self.summaries.len() / tools.len()).ilog2());
            for (tool, weight) in tools {
                *scores.entry(*tool).or_default() += rarity * weight;
            }
        }
        let mut ranked = BTreeSet::new();
        for (tool, score) in scores {
            let name = &definition.tools[tool as usize].name;
            let is_inexact = name != query.trim_ascii();
            ranked.insert((is_inexact, Reverse(score), name.len(), tool));
        }
        ranked.into_iter().map(|(.., tool)| tool).collect()
    }

    /// The line that describes a tool which [`Index::search`] returned.
    pub(crate) fn summary(&self, tool: u32) -> &str {
        &self.summaries[&tool]
    }
}

/// Splits text into words, in lower case and without a plural `s`.
///
/// A camel-case word counts both whole and in parts, so `GitHub` is found by `github` and by `hub`. Only ASCII is
/// folded or split on, since Unicode's tables change between compilers.
fn words(text: &str) -> BTreeSet<String> {
    let is_separator = |character: char| character.is_ascii() && !character.is_ascii_alphanumeric();
    let both_forms = [text, &split_camel_case(text)].join(" ").to_ascii_lowercase();
    let mut words = BTreeSet::new();
    for word in both_forms.split(is_separator).filter(|word| !word.is_empty()) {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() >= STEM_BYTES_MIN);
        words.insert(String::from(stem.unwrap_or(word)));
    }
    words
}

fn split_camel_case(text: &str) -> String {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in text.chars() {
        if previous.is_ascii_lowercase() && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character);
        previous = character;
    }
    spaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_split_folded_and_stemmed() {
        let sorted = |text: &str| Vec::from_iter(words(text)).join(" ");
        assert_eq!(sorted("GitHub"), "git github hub");
        assert_eq!(sorted("list_issues, in AWS"), "aws in issue list");
        assert_eq!(sorted("Éclair"), "Éclair");
        assert_eq!(sorted(" -- "), "");
    }
}
