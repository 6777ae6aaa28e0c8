//! Finds a text in runs. It keeps no index, since that would be a copy that an erasure could miss.
//!
//! Each block is read once, however many runs share it.

use std::{collections::HashMap, rc::Rc};

use reseal_kernel::{Block, Cid, Codec, Event, Link};
use serde::Serialize;

use super::Search;
use crate::{
    Error, ErrorKind, Head, Host, Result, Source,
    record::journal::Entry,
    store::source::{ShortKey, short_key},
};

/// A step that holds a text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SearchHit {
    /// The run's name.
    pub run: String,
    /// The step.
    pub step: u64,
    /// The text, with some of what surrounds it.
    pub text: String,
}

type Excerpt = Rc<str>;
/// The step that a checkpoint or an entry is about, and its first excerpt.
type Finding = (u64, Option<Excerpt>);

/// A hit in a chain or a journal, which links the one before it.
struct Hit {
    step: u64,
    excerpt: Excerpt,
    earlier: Option<usize>,
}

struct Searcher<'a> {
    source: &'a dyn Source,
    search: Search,
    ignores_case: bool,
    /// The first excerpt in each block, or in any that it leads to.
    excerpts: HashMap<ShortKey, Option<Excerpt>>,
    hits: Vec<Hit>,
    /// For each checkpoint and each entry, the position in `hits` of the latest one up to it.
    latest_hits: HashMap<ShortKey, Option<usize>>,
}

impl Host {
    /// Gives `report` each run with its steps that hold `text`, or with why it cannot be read.
    ///
    /// It looks at all that a step brought: messages, calls, results, the definition, changed files, and the journal's
    /// names, comments and errors.
    pub fn search(
        &self,
        text: &str,
        ignores_case: bool,
        mut report: impl FnMut(&str, Result<Vec<SearchHit>>) -> Result<()>,
    ) -> Result<()> {
        if text.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "the text to search for is empty").with_hint("give some"));
        }
        let mut searcher = Searcher {
            source: &*self.store,
            search: Search::new(text),
            ignores_case,
            excerpts: HashMap::new(),
            hits: Vec::new(),
            latest_hits: HashMap::new(),
        };
        self.store.heads()?.iter().try_for_each(|head| report(&head.name, searcher.search_run(head)))
    }
}

impl Searcher<'_> {
    fn search_run(&mut self, head: &Head) -> Result<Vec<SearchHit>> {
        let mut latest = vec![self.search_chain(head.root, Self::search_step)?];
        latest.extend(head.notes.journal.map(|journal| self.search_chain(journal, Self::search_entry)).transpose()?);
        let mut found = Vec::new();
        for position in latest {
            let hits = std::iter::successors(position.map(|at| &self.hits[at]), |hit| Some(&self.hits[hit.earlier?]));
            found.extend(hits.map(|hit| SearchHit {
                run: head.name.clone(),
                step: hit.step,
                text: hit.excerpt.to_string(),
            }));
        }
        found.sort_by_key(|hit| hit.step);
        Ok(found)
    }

    /// Searches a chain or a journal back to where it joins one that is done, and gives its latest hit.
    fn search_chain(&mut self, head: Cid, search_one: fn(&mut Self, Cid) -> Result<Finding>) -> Result<Option<usize>> {
        let mut unread = Vec::new();
        let mut next = Some(head);
        while let Some(cid) = next.filter(|cid| !self.latest_hits.contains_key(&short_key(*cid))) {
            unread.push(cid);
            next = self.source.held_parent(cid, &self.source.position(cid)?)?;
        }
        let mut latest = next.and_then(|done| self.latest_hits[&short_key(done)]);
        for cid in unread.into_iter().rev() {
            if let (step, Some(excerpt)) = search_one(self, cid)? {
                self.hits.push(Hit { step, excerpt, earlier: latest });
                latest = Some(self.hits.len() - 1);
            }
            self.latest_hits.insert(short_key(cid), latest);
        }
        Ok(latest)
    }

    fn search_step(&mut self, root: Cid) -> Result<Finding> {
        let checkpoint = self.source.checkpoint(root)?;
        let mut links = Block::encode(&(&checkpoint.event, &checkpoint.emitted))?.links()?;
        if checkpoint.event == Event::Start {
            links.push(checkpoint.definition.into());
        }
        // A snapshot has every file, so it counts only if its hit is not the one that the step before had.
        if let Some(tree) = checkpoint.event.workspace()
            && let Some(parent) = self.source.held_parent(root, &self.source.position(root)?)?
            && let Some(earlier_tree) = self.source.checkpoint(parent)?.workspace
            && self.first_excerpt(&[earlier_tree.into()])? == self.first_excerpt(&[tree.into()])?
        {
            links.retain(|link| link.cid != tree);
        }
        Ok((checkpoint.step, self.first_excerpt(&links)?))
    }

    fn search_entry(&mut self, cid: Cid) -> Result<Finding> {
        let entry = Entry::read(self.source, cid)?;
        let mut links = self.source.require(cid)?.links()?;
        let unsearched = [entry.signature, entry.sandbox].map(|payload| payload.map(|payload| payload.cid()));
        links.retain(|link| Some(link.cid) != entry.previous && !unsearched.contains(&Some(link.cid)));
        Ok((entry.at, self.first_excerpt(&links)?))
    }

    /// A child's whole chain hangs from one link, so this cannot recurse.
    fn first_excerpt(&mut self, links: &[Link]) -> Result<Option<Excerpt>> {
        let mut pending: Vec<(Link, Option<Vec<Link>>)> = links.iter().map(|link| (*link, None)).collect();
        while let Some((link, searched_links)) = pending.pop() {
            let excerpt = match searched_links {
                _ if self.excerpts.contains_key(&short_key(link.cid)) => continue,
                Some(links) => self.first_known(&links),
                None if link.cid.codec() == Codec::Raw => self.search_payload(link)?,
                None => {
                    let links = self.source.require(link.cid)?.links()?;
                    pending.push((link, Some(links.clone())));
                    pending.extend(links.into_iter().map(|link| (link, None)));
                    continue;
                }
            };
            self.excerpts.insert(short_key(link.cid), excerpt);
        }
        Ok(self.first_known(links))
    }

    fn first_known(&self, links: &[Link]) -> Option<Excerpt> {
        links.iter().find_map(|link| self.excerpts.get(&short_key(link.cid))?.clone())
    }

    fn search_payload(&self, link: Link) -> Result<Option<Excerpt>> {
        let block = match self.source.require(link.cid) {
            Err(error) if error.has_kind(ErrorKind::Erased) => return Ok(None),
            block => block?,
        };
        let content = block.bytes().get(link.salt_bytes as usize..).unwrap_or_default();
        Ok(self.search.excerpt_from(content, self.ignores_case).map(Excerpt::from))
    }
}
