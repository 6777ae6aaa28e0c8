//! `tool_search`: finds stamped tools by keyword, and makes them visible.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    sync::Arc,
    vec::Vec,
};
use core::cmp::Reverse;

use super::{Activation, Answered};
use crate::{Blocks, Code, Error, definition::Definition, gather::Gather, json::Json, wording};

const DEFAULT_RESULTS: u64 = 5;
const INDEXED_BYTES_MAX: usize = 2048;
const QUERY_WORDS_MAX: usize = 32;
const NAME_WEIGHT: u64 = 3;

/// The tools that a search can reveal.
#[derive(Debug, Default)]
pub(crate) struct Index {
    /// From each word to the tools that have it, and how much it counts in each.
    words: BTreeMap<String, BTreeMap<u32, u64>>,
    summaries: BTreeMap<u32, String>,
}

/// Only ASCII is folded, since Unicode's tables change between compilers.
fn words(text: &str) -> BTreeSet<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for character in text.chars() {
        spaced.extend((character.is_ascii_uppercase() && last.is_ascii_lowercase()).then_some(' '));
        spaced.push(character);
        last = character;
    }
    let is_gap = |character: char| character.is_ascii() && !character.is_ascii_alphanumeric();
    let singular = |word: &str| String::from(word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word));
    // Both whole and in its parts, so that `GitHub` is found by `github`.
    [text, &spaced].join(" ").to_ascii_lowercase().split(is_gap).filter(|word| !word.is_empty()).map(singular).gather()
}

impl Index {
    fn build(definition: &Definition, blocks: &Blocks) -> Result<Self, Error> {
        let (none, mut index) = (BTreeSet::new(), Self::default());
        let offer = definition.offer(&none);
        blocks.require(offer.searchable().map(|(_, tool)| tool.descriptor.cid()))?;
        for (at, stamped) in offer.searchable() {
            let tool = stamped.load(blocks)?;
            let description = &tool.description[..tool.description.floor_char_boundary(INDEXED_BYTES_MAX)];
            for (text, weight) in [(tool.name.as_str(), NAME_WEIGHT), (description, 1)] {
                words(text)
                    .into_iter()
                    .for_each(|word| *index.words.entry(word).or_default().entry(at).or_default() += weight);
            }
            index.summaries.insert(at, wording::found_tool(&tool));
        }
        Ok(index)
    }

    /// Best first: an exact name, then rare words before common ones, then short names, then stamped order.
    fn ranked(&self, query: &str, definition: &Definition) -> Vec<u32> {
        let mut scores = BTreeMap::<u32, u64>::new();
        for tools in words(query).iter().take(QUERY_WORDS_MAX).filter_map(|word| self.words.get(word)) {
            let rarity = u64::from((2 * self.summaries.len() / tools.len()).ilog2());
            tools.iter().for_each(|(at, weight)| *scores.entry(*at).or_default() += rarity * weight);
        }
        let rank = |(at, score): (u32, u64)| {
            let name = &definition.tools[at as usize].name;
            (name != query.trim_ascii(), Reverse(score), name.len(), at)
        };
        scores.into_iter().map(rank).gather::<BTreeSet<_>>().into_iter().map(|(.., at)| at).collect()
    }
}

impl Activation<'_> {
    pub(super) fn search_tools(&mut self, arguments: &Json) -> Result<Answered, Error> {
        let index = match &self.cache.index {
            Some((definition, index)) if *definition == self.next.definition => index.clone(),
            _ => self
                .cache
                .index
                .insert((self.next.definition, Arc::new(Index::build(&self.definition, self.blocks)?)))
                .1
                .clone(),
        };
        let mut ranked =
            index.ranked(arguments.get("query").and_then(Json::as_str).unwrap_or_default(), &self.definition);
        ranked
            .truncate(arguments.get("limit").and_then(Json::as_count).unwrap_or(DEFAULT_RESULTS).min(u32::MAX.into())
                as usize);
        let known = self.next.found.len();
        self.next.found.extend(&ranked);
        let code = if self.next.found.len() > known { Code::ToolsFound } else { Code::LocalResult };
        Ok((code, wording::found_tools(ranked.iter().map(|at| index.summaries[at].as_str()))))
    }

    /// Keeps, under `amended`, the discoveries that still have a place there.
    pub(super) fn keep_found(&mut self, amended: &Definition) {
        let tools = &self.definition.tools;
        let names: BTreeSet<&String> =
            self.next.found.iter().filter_map(|at| Some(&tools.get(*at as usize)?.name)).gather();
        let kept = amended
            .offer(&self.next.found)
            .searchable()
            .filter(|(_, tool)| names.contains(&tool.name))
            .map(|(at, _)| at)
            .gather();
        self.next.found = kept;
    }
}
