//! Finds the payloads that hold some text, and removes their bytes while every root stands.
//!
//! Equal payloads are stored once, so one erasure can touch thousands of runs. It therefore holds no lock on them. It
//! notes each head while it plans, and the store erases only if none of them has moved since.

mod derived;
mod search;
mod survey;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use reseal_kernel::{Checkpoint, Cid, Codec, Phase};
pub(crate) use search::Search;
use serde::Serialize;
use survey::{Finding, Survey};

use crate::{Erasure, Error, ErrorKind, Head, Host, Result, Run, Source, store::source::CidSet};

/// A message lists this many runs or obstacles, and counts the rest.
const LISTED_MAX: usize = 10;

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

/// A payload that would be erased.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct EraseMatch {
    /// Its CID.
    pub cid: Cid,
    /// The first step that links it.
    pub step: u64,
    /// That step's kind of event.
    pub kind: &'static str,
    /// Its size.
    pub bytes: u64,
    /// Whether it was made from another of the payloads, as a result of `recall` is, and may hold only part of the text.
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
    /// The places that hold the text, or may hold it, and that erasing does not reach. Each says what does.
    pub out_of_reach: Vec<String>,
    /// Whether an earlier erasure was cut short. The next one finishes it.
    pub pending: bool,
}

/// The payloads to erase, in the order in which they were found.
type Doomed = IndexMap<Cid, EraseMatch>;

/// The first few of `items`, and how many more there are.
pub(crate) fn listed(items: &[String], separator: &str) -> String {
    let shown = items[..items.len().min(LISTED_MAX)].join(separator);
    if items.len() > LISTED_MAX { format!("{shown} and {} more", items.len() - LISTED_MAX) } else { shown }
}

impl Host {
    /// Lists what erasing `target` from a run would remove. Nothing changes.
    pub fn plan_erasure(&self, run: &str, target: &EraseTarget) -> Result<ErasePlan> {
        Ok(self.plan_with_heads(run, target)?.0)
    }

    /// Removes the bytes of `target` from the store's files, and says what went. It also finishes any pending erasure.
    pub fn erase(&self, run: &str, target: &EraseTarget) -> Result<ErasePlan> {
        let (plan, heads) = self.plan_with_heads(run, target)?;
        // A driver that starts after this either moves its head first, or fails its first commit and so starts no write.
        for head in &heads {
            // Someone else's store need not implement `is_locked`, so the lock itself is tried.
            drop(self.store.lock(&head.name).map_err(|error| error.within("nothing was erased"))?);
        }
        if !plan.obstacles.is_empty() {
            return Err(Error::new(
                ErrorKind::Needed,
                format!("nothing was erased: {}", listed(&plan.obstacles, "; ")),
            ));
        }
        let payloads: Vec<Cid> = plan.matches.iter().map(|found| found.cid).collect();
        self.store.erase_from(&heads, &payloads).map_err(|error| match error.typed_kind() {
            ErrorKind::Conflict => error.within("nothing was erased"),
            _ => error,
        })?;
        Ok(plan)
    }

    /// The plan, and the heads of its runs as it saw them.
    fn plan_with_heads(&self, run: &str, target: &EraseTarget) -> Result<(ErasePlan, Vec<Head>)> {
        let search = match target {
            EraseTarget::Text(text) if text.is_empty() => {
                return Err(Error::new(ErrorKind::Usage, "the text to erase is empty").with_hint("give some"));
            }
            EraseTarget::Text(text) => Some(Search::new(text)),
            EraseTarget::Block(_) => None,
        };
        let source: &dyn Source = &*self.store;
        let mut plan = ErasePlan { pending: self.store.has_pending_erasure()?, ..ErasePlan::default() };
        let mut doomed = self.find_in_family(run, target, search.as_ref(), &mut plan.obstacles)?;
        let heads = self.store.heads()?;
        let survey = Survey::of(source, &heads, search.as_ref(), &mut doomed)?;
        let mut touched = Vec::new();
        for head in &heads {
            if survey.has(head, Finding::OtherPayload) {
                plan.also_in.push(head.name.clone());
            }
            if survey.has(head, Finding::Doomed) {
                plan.obstacles.extend(self.obstacles(head, &doomed)?);
                plan.runs.push(head.name.clone());
                touched.push(head.clone());
            }
        }
        plan.out_of_reach = survey.out_of_reach(&heads);
        if let Some(search) = &search {
            plan.out_of_reach.extend(self.other_places(&heads, search));
        }
        plan.matches = doomed.into_values().collect();
        Ok((plan, touched))
    }

    /// The payloads that match in a run and its children.
    fn find_in_family(
        &self,
        run: &str,
        target: &EraseTarget,
        search: Option<&Search>,
        obstacles: &mut Vec<String>,
    ) -> Result<Doomed> {
        let source: &dyn Source = &*self.store;
        let own = self.head(run)?;
        // A child that has not ended is not yet linked from its parent.
        let children = self.descendants(&own, &self.snapshot(run)?.status()?)?;
        let (mut doomed, mut seen) = (Doomed::new(), CidSet::default());
        for head in [own.root].into_iter().chain(children.iter().map(|child| child.status.root)) {
            for root in source.chain(head, 0)? {
                let Checkpoint { step, event, emitted, .. } = source.checkpoint(root)?;
                source.walk(&[root], &mut seen, &mut |link, is_new| {
                    let cid = link.cid;
                    let is_named = matches!(target, EraseTarget::Block(named) if *named == cid);
                    if is_new && is_named && cid.codec() == Codec::DagCbor {
                        let why = "is structured, and only payloads can be erased; `rm` the run instead";
                        obstacles.push(format!("block {cid} {why}"));
                    }
                    let is_candidate = is_new && cid.codec() == Codec::Raw && (is_named || search.is_some());
                    let Some(block) = is_candidate.then(|| source.block(cid)).transpose()?.flatten() else {
                        return Ok(());
                    };
                    // What it quotes may have been erased before, so only the cut shows what it holds.
                    let is_note = emitted.iter().any(|note| note.body.is_some_and(|body| body.cid() == cid));
                    let quotes = search.filter(|_| is_note || derived::is_recalled(block.bytes()));
                    let is_cut = || quotes.is_some_and(|search| derived::is_cut_quotation(block.bytes(), search));
                    let is_whole = is_named || search.is_some_and(|search| search.is_in(block.bytes()));
                    if is_whole || is_cut() {
                        let (kind, bytes) = (event.kind(), block.bytes().len() as u64);
                        doomed.insert(cid, EraseMatch { cid, step, kind, bytes, derived: !is_whole });
                    }
                    Ok(())
                })?;
            }
        }
        Ok(doomed)
    }

    /// Why a run cannot lose these payloads yet.
    fn obstacles(&self, head: &Head, doomed: &Doomed) -> Result<Vec<String>> {
        let source: &dyn Source = &*self.store;
        let needed = || needs(source, &source.checkpoint(head.root)?, self.waiting_parent(head)?.is_some());
        let needed = match needed() {
            // Such a run cannot go on in any case, and the plan names it.
            Err(error) if error.is_bad_record() => return Ok(Vec::new()),
            needed => needed?,
        };
        let needed = needed.iter().filter(|(cid, _)| doomed.contains_key(*cid));
        Ok(needed.map(|(cid, remedy)| format!("run {} still needs {cid}: {remedy}", head.name)).collect())
    }

    /// The places beside the chains that hold the text.
    fn other_places(&self, heads: &[Head], search: &Search) -> Vec<String> {
        let mut places = Vec::new();
        let holds_text = |head: &&Head| {
            let name_and_notes = serde_json::json!([
                head.name,
                head.notes.conversation,
                head.notes.agent.as_deref().map(|path| path.to_string_lossy())
            ]);
            search.is_in_any_case(name_and_notes.to_string().as_bytes())
        };
        let runs: Vec<String> = heads.iter().filter(holds_text).map(|head| head.name.clone()).collect();
        if !runs.is_empty() {
            let runs = listed(&runs, ", ");
            places.push(format!("the text is in the name, or the agent file's path, of {runs}; {REMEDY_FOR_A_NAME}"));
        }
        let scenarios = self.scenarios.iter().filter_map(|scenarios| scenarios.folder().read_dir().ok());
        let mut files: Vec<_> = scenarios.flatten().flatten().map(|entry| entry.path()).collect();
        files.sort();
        places.extend(files.iter().filter_map(|file| search.note_on_file("scenario file", file)));
        places
    }
}

impl Host {
    /// What this store has erased stays erased, whatever a bundle holds.
    pub(crate) fn has_erased(&self, cid: Cid) -> Result<bool> {
        Ok(cid.codec() == Codec::Raw
            && self.store.erasure(cid)? == Some(Erasure::Local)
            && self.store.intact_size(cid)?.is_none())
    }
}

impl Run {
    /// Refuses a copy that could not go on.
    pub(crate) fn expect_no_need_of_erased(&self) -> Result<()> {
        let source: &dyn Source = &self.staged;
        for cid in needs(source, &source.checkpoint(self.head.root)?, false)?.into_keys() {
            if !self.staged.blocks.contains_key(&cid) && self.host.has_erased(cid)? {
                return Err(Error::new(
                    ErrorKind::Erased,
                    format!("this step needs block {cid}, which this store has erased"),
                )
                .with_hint("use a later step"));
            }
        }
        Ok(())
    }
}

/// The payloads that a head reads to go on, each with what frees it.
fn needs(source: &dyn Source, head: &Checkpoint, is_awaited: bool) -> Result<BTreeMap<Cid, &'static str>> {
    let links = |cid: Cid| Ok::<_, Error>(source.require(cid)?.links()?.into_iter().map(|link| link.cid));
    let stamped = "it is in the definition, so fork the run with --agent and an agent without it, and `rm` this one";
    let mut needs: BTreeMap<_, _> = links(head.definition)?.map(|cid| (cid, stamped)).collect();
    let remembered = "it is in memory, so first `send` the agent a message that has it patch the text out";
    needs.extend(head.memory.map(links).transpose()?.into_iter().flatten().map(|cid| (cid, remembered)));
    let open = "it is in a reply of an episode under way, its own or its parent's, so first finish or `cancel` that";
    let turn = head.turn.iter().filter(|_| head.phase != Phase::Finished || is_awaited);
    let payloads = turn.flat_map(|turn| turn.open.iter().filter_map(|call| call.edited).chain([turn.reply]));
    needs.extend(
        payloads.chain(head.failures.as_ref().map(|failures| failures.reply)).map(|payload| (payload.cid(), open)),
    );
    Ok(needs)
}
