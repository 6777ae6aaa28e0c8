//! `tool_search`: finds stamped tools by keyword, and makes them visible.

use alloc::{collections::BTreeSet, string::String, sync::Arc};

use super::{Activation, LocalOutcome};
pub(crate) use crate::tool_index::Index;
use crate::{Code, Error, definition::Definition, gather::Gather, json::Json, offer::Offer, wording};

const DEFAULT_RESULTS: u64 = 5;

impl Activation<'_> {
    pub(super) fn search_tools(&mut self, arguments: &Json) -> Result<LocalOutcome, Error> {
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
            index.search(arguments.get("query").and_then(Json::as_str).unwrap_or_default(), &self.definition);
        ranked
            .truncate(arguments.get("limit").and_then(Json::as_count).unwrap_or(DEFAULT_RESULTS).min(u32::MAX.into())
                as usize);
        let known = self.next.found.len();
        self.next.found.extend(&ranked);
        let code = if self.next.found.len() > known { Code::ToolsFound } else { Code::LocalResult };
        Ok((code, wording::found_tools(ranked.iter().map(|at| index.summary(*at)))))
    }

    /// Keeps, under `amended`, the discoveries that still have a place there.
    pub(super) fn keep_found(&mut self, amended: &Definition) {
        let tools = &self.definition.tools;
        let names: BTreeSet<&String> =
            self.next.found.iter().filter_map(|at| Some(&tools.get(*at as usize)?.name)).gather();
        let kept = Offer::new(amended, &self.next.found)
            .searchable()
            .filter(|(_, tool)| names.contains(&tool.name))
            .map(|(at, _)| at)
            .gather();
        self.next.found = kept;
    }
}
