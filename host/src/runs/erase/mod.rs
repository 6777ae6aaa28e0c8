//! Finds the payloads that hold some text, and removes their bytes without changing any root.
//!
//! An erasure is planned in three parts. `family` finds the matching payloads in the named run and its children.
//! `survey` walks every run in the store, to learn which of them link those payloads and what was derived from them.
//! `needs` then says whether any of those runs still needs one of the payloads, which blocks the erasure.
//!
//! Equal payloads are stored once, so one erasure can touch thousands of runs. It therefore holds no lock on them. It
//! notes each head while it plans, and the store erases only if none of them has moved since.

mod derived;
mod family;
mod needs;
mod recording;
mod redaction;
mod search;
mod survey;

use indexmap::IndexMap;
pub use redaction::Redaction;
use reseal_kernel::{Cid, Codec};
pub(crate) use search::Search;
use serde::Serialize;
use survey::{Finding, Survey};

use super::listed;
use crate::{
    Erasure, Error, ErrorKind, Head, Host, Result, Source,
    file_tree::{paths_holding, tree_of},
};

/// `rm` leaves a run's bytes in the store's files, and every erasure rewrites those.
const REMEDY_FOR_A_NAME: &str = "`rm` that, and then erase again from any other run";

/// What to erase.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EraseTarget {
    /// Every payload that holds this text, plain or escaped as JSON.
    Text(String),
    /// One payload.
    Block(Cid),
}

impl EraseTarget {
    fn search(&self) -> Result<Option<Search>> {
        match self {
            Self::Text(text) if text.is_empty() => {
                Err(Error::new(ErrorKind::Usage, "the text to erase is empty").with_hint("give some"))
            }
            Self::Text(text) => Ok(Some(Search::new(text))),
            Self::Block(_) => Ok(None),
        }
    }
}

/// A payload that would be erased.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct EraseMatch {
    /// Its CID.
    pub cid: Cid,
    /// The first step that links it.
    pub step: u64,
    /// That step's kind of event, or `journal` for a name, a comment or an error there.
    pub kind: &'static str,
    /// Its size.
    pub bytes: u64,
    /// Whether it was derived from another of the payloads, as a result of `recall` is, and may hold only part of the text.
    pub derived: bool,
}

/// What an erasure would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ErasePlan {
    /// The payloads.
    pub matches: Vec<EraseMatch>,
    /// Every run that links one of them. Equal payloads are stored once, so all of them lose it.
    pub runs: Vec<String>,
    /// Other runs that hold the text in payloads of their own, which stay.
    pub also_in: Vec<String>,
    /// What must be done first, because a head still needs one of the payloads.
    pub obstacles: Vec<String>,
    /// The places that hold the text, or may hold it, and that erasing does not reach. Each says what to do.
    pub out_of_reach: Vec<String>,
    /// Whether an earlier erasure was cut short. The next one finishes it.
    pub pending: bool,
}

/// The payloads to erase, in the order in which they were found.
type Matches = IndexMap<Cid, EraseMatch>;

impl Host {
    /// Lists what erasing `target` from a run would remove. Nothing changes.
    pub fn plan_erasure(&self, run: &str, target: &EraseTarget) -> Result<ErasePlan> {
        let (plan, _) = self.plan_with_heads(run, target)?;
        Ok(plan)
    }

    /// Removes the bytes of `target` from the store's files, and returns what was removed.
    ///
    /// Each run that loses something gets an entry in its journal, with the host's [decider](Self::with_decider). This
    /// also finishes any pending erasure.
    pub fn erase(&self, run: &str, target: &EraseTarget) -> Result<ErasePlan> {
        let (plan, mut heads) = self.plan_with_heads(run, target)?;
        // No run may have a driver now. One that starts after this check either moves its head first, which stops the
        // erasure, or fails its first commit and so starts no write.
        for head in &heads {
            // Someone else's store need not implement `is_locked`, so the lock itself is tried.
            drop(self.store.lock(&head.name).map_err(|error| error.within("nothing was erased"))?);
        }
        if !plan.obstacles.is_empty() {
            let obstacles = listed(&plan.obstacles, "; ");
            return Err(Error::new(ErrorKind::Needed, format!("nothing was erased: {obstacles}")));
        }
        let payloads: Vec<Cid> = plan.matches.iter().map(|found| found.cid).collect();
        let entries = self.record_erasure(&mut heads, target, &payloads)?;
        self.store.erase_and_record(&heads, &entries, &payloads).map_err(|error| match error.typed_kind() {
            ErrorKind::Conflict => error.within("nothing was erased"),
            _ => error,
        })?;
        self.remove_proxy_index();
        Ok(plan)
    }

    /// The plan, and the heads of its runs as it saw them.
    fn plan_with_heads(&self, run: &str, target: &EraseTarget) -> Result<(ErasePlan, Vec<Head>)> {
        let search = target.search()?;
        let source: &dyn Source = &*self.store;
        let mut plan = ErasePlan { pending: self.store.has_pending_erasure()?, ..ErasePlan::default() };
        let mut matches = self.find_in_family(run, target, search.as_ref(), &mut plan.obstacles)?;
        let heads = self.store.heads()?;
        let survey = Survey::of(source, &heads, search.as_ref(), &mut matches)?;

        let mut touched = Vec::new();
        for head in &heads {
            if survey.has(head, Finding::OtherPayload) {
                plan.also_in.push(head.name.clone());
            }
            if survey.has(head, Finding::Match) {
                plan.obstacles.extend(self.obstacles_in_run(head, &matches)?);
                plan.runs.push(head.name.clone());
                touched.push(head.clone());
            }
        }
        plan.out_of_reach = survey.out_of_reach(&heads);
        if let Some(search) = &search {
            plan.out_of_reach.extend(self.other_places(&heads, search));
        }
        for head in &touched {
            plan.out_of_reach.extend(self.note_on_working_folder(head, &matches)?);
        }
        plan.matches = matches.into_values().collect();
        Ok((plan, touched))
    }

    /// A note for a person, if one of the payloads is a file, or the name of one, in a run's latest snapshot.
    fn note_on_working_folder(&self, head: &Head, matches: &Matches) -> Result<Option<String>> {
        let source: &dyn Source = &*self.store;
        let Some(folder) = &head.notes.folder else { return Ok(None) };
        let Some(tree) = tree_of(&source.checkpoint(head.root)?) else { return Ok(None) };
        let mut paths = paths_holding(source, tree, |cid| matches.contains_key(&cid))?;
        paths.retain(|path| folder.path.join(path).symlink_metadata().is_ok());
        let remedy = "edit or delete those, or a later snapshot may record it again";
        let (folder, listed_paths) = (folder.path.display(), listed(&paths, ", "));
        Ok((!paths.is_empty()).then(|| format!("the text may still be in {folder}, in {listed_paths}; {remedy}")))
    }

    /// Notes on the places outside the chains that hold the text: names of runs, scenarios, and kept output.
    fn other_places(&self, heads: &[Head], search: &Search) -> Vec<String> {
        let mut places = Vec::new();
        let runs: Vec<String> =
            heads.iter().filter(|head| is_in_name_or_notes(head, search)).map(|head| head.name.clone()).collect();
        if !runs.is_empty() {
            let runs = listed(&runs, ", ");
            places.push(format!("the text is in the name, or in a noted path, of {runs}; {REMEDY_FOR_A_NAME}"));
        }
        if let Some(scenarios) = &self.scenarios
            && let Ok(entries) = scenarios.folder().read_dir()
        {
            let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            files.sort();
            places.extend(files.iter().filter_map(|file| search.note_on_file("scenario file", file)));
        }
        let reports = self.site().markers().reports();
        places.extend(reports.iter().filter_map(|file| search.note_on_file("output of an unknown call", file)));
        places
    }

    /// Whether this store has erased a payload. Such a payload stays erased, even if a bundle holds it.
    pub(crate) fn has_erased(&self, cid: Cid) -> Result<bool> {
        Ok(cid.codec() == Codec::Raw
            && self.store.erasure(cid)? == Some(Erasure::Local)
            && self.store.intact_size(cid)?.is_none())
    }
}

fn is_in_name_or_notes(head: &Head, search: &Search) -> bool {
    let notes = &head.notes;
    let paths = [notes.agent.as_ref(), notes.guest_file.as_ref(), notes.folder.as_ref().map(|folder| &folder.path)];
    let paths = paths.map(|path| path.map(|path| path.to_string_lossy()));
    let texts = serde_json::json!([head.name, notes.conversation, notes.served, notes.key_variable, paths]);
    search.is_in_any_case(texts.to_string().as_bytes())
}
