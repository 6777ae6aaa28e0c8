//! The `tool_search` tool, which finds stamped tools by keyword and makes them visible for the rest of the run.

use alloc::{collections::BTreeSet, sync::Arc};

use super::{Activation, LocalOutcome};
use crate::tool_index::Index;
use crate::{Code, Error, definition::Definition, json::Json, offer::Offer, wording};

/// How many tools a search reveals if the model gives no `limit`. It is small, since each joins every later request.
const DEFAULT_RESULTS: u64 = 5;

impl Activation<'_> {
    pub(super) fn search_tools(&mut self, arguments: &Json) -> Result<LocalOutcome, Error> {
        let index = self.tool_index()?;
        let query = arguments.get("query").and_then(Json::as_str).unwrap_or_default();
        let limit = arguments.get("limit").and_then(Json::as_count).unwrap_or(DEFAULT_RESULTS);
        let mut matches = index.search(query, &self.definition);
        matches.truncate(usize::try_from(limit).unwrap_or(usize::MAX));

        let found_before = self.next.found.len();
        self.next.found.extend(&matches);
        // `ToolsFound` makes the host rebuild its request, which is needed only if the tools have changed.
        let code = if self.next.found.len() > found_before { Code::ToolsFound } else { Code::LocalResult };
        Ok((code, wording::found_tools(matches.iter().map(|tool| index.summary(*tool)))))
    }

    /// The index of the definition in force. It is built by the first search, and then cached.
    fn tool_index(&mut self) -> Result<Arc<Index>, Error> {
        if let Some((definition, index)) = &self.cache.index
            && *definition == self.next.definition
        {
            return Ok(index.clone());
        }
        let index = Arc::new(Index::build(&self.definition, self.blocks)?);
        self.cache.index = Some((self.next.definition, index.clone()));
        Ok(index)
    }

    /// Keeps the found tools that are searchable under `amended`. They are matched by name, since indices may change.
    pub(super) fn keep_found(&mut self, amended: &Definition) {
        let mut names: BTreeSet<&str> = BTreeSet::new();
        for index in &self.next.found {
            if let Some(tool) = self.definition.tools.get(*index as usize) {
                names.insert(tool.name.as_str());
            }
        }
        let offer = Offer::new(amended, &self.next.found);
        let mut kept = BTreeSet::new();
        for (index, tool) in offer.searchable() {
            if names.contains(tool.name.as_str()) {
                kept.insert(index);
            }
        }
        self.next.found = kept;
    }
}
