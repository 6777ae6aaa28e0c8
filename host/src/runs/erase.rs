//! Finds the payloads that hold some text, and removes their bytes while every root stands.

use std::collections::{BTreeMap, HashSet};

use reseal_kernel::{Checkpoint, Cid, Codec, Phase};
use serde::Serialize;

use crate::{Erasure, Error, Host, Result, Run, Source, json::Raw, store::source::CidSet};

/// Arguments are JSON inside JSON, and may hold JSON in turn.
const ESCAPE_LEVELS: usize = 4;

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
}

impl Host {
    /// Lists what erasing `target` from a run would remove. Nothing changes.
    pub fn plan_erasure(&self, run: &str, target: &EraseTarget) -> Result<ErasePlan> {
        if matches!(target, EraseTarget::Text(text) if text.is_empty()) {
            return Err(Error::new("usage", "the text to erase is empty; give some"));
        }
        let source: &dyn Source = &*self.store;
        let mut plan = ErasePlan::default();
        // A child that has not ended is not yet linked from its parent.
        let (own, mut seen) = (self.head(run)?, HashSet::new());
        let children = self.descendants(&own, &self.snapshot(run)?.status()?)?;
        let family = [own.root].into_iter().chain(children.iter().map(|child| child.status.root));
        let matches = family.map(|root| find(source, root, target)).collect::<Result<Vec<_>>>()?;
        for found in matches.into_iter().flatten().filter(|found| seen.insert(found.cid)) {
            match found.cid.codec() {
                Codec::Raw => plan.matches.push(found),
                Codec::DagCbor if matches!(target, EraseTarget::Block(_)) => {
                    plan.obstacles.push(format!(
                        "block {} is structured, and only payloads can be erased; `rm` the run instead",
                        found.cid
                    ));
                }
                Codec::DagCbor => {}
            }
        }
        let doomed: HashSet<Cid> = plan.matches.iter().map(|found| found.cid).collect();
        for head in self.store.heads()? {
            let held = if head.name == run { plan.matches.clone() } else { find(source, head.root, target)? };
            let (shared, own): (Vec<_>, Vec<_>) =
                held.iter().filter(|it| it.cid.codec() == Codec::Raw).partition(|it| doomed.contains(&it.cid));
            plan.also_in.extend((!own.is_empty()).then(|| head.name.clone()));
            if !shared.is_empty() {
                let needs = needs(source, &source.checkpoint(head.root)?, self.waiting_parent(&head)?.is_some())?;
                let needed = needs.iter().filter(|(cid, _)| doomed.contains(cid));
                plan.obstacles
                    .extend(needed.map(|(cid, remedy)| format!("run {} still needs {cid}: {remedy}", head.name)));
                plan.runs.push(head.name);
            }
        }
        Ok(plan)
    }

    /// Removes the bytes of `target` from the store's files, and says what went.
    pub fn erase(&self, run: &str, target: &EraseTarget) -> Result<ErasePlan> {
        let runs = self.plan_erasure(run, target)?.runs;
        let _locks = runs.iter().map(|name| self.store.lock(name)).collect::<Result<Vec<_>>>()?;
        // Planned again, now that none of these runs can move.
        let plan = self.plan_erasure(run, target)?;
        if !plan.obstacles.is_empty() {
            return Err(Error::new("needed", format!("nothing was erased: {}", plan.obstacles.join("; "))));
        }
        self.store.erase(&plan.matches.iter().map(|found| found.cid).collect::<Vec<_>>())?;
        // A process that has one of these runs open must drop the context that it has cached.
        for name in &plan.runs {
            let mut head = self.head(name)?;
            head.generation += 1;
            self.store.commit(&head, &mut std::iter::empty(), &crate::Extras::default())?;
        }
        Ok(plan)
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
                    "erased",
                    format!("this step needs block {cid}, which this store has erased; use a later step"),
                ));
            }
        }
        Ok(())
    }
}

fn find(source: &dyn Source, root: Cid, target: &EraseTarget) -> Result<Vec<EraseMatch>> {
    let (mut found, mut seen) = (Vec::new(), CidSet::default());
    for root in source.chain(root, 0)? {
        let Checkpoint { step, event, .. } = source.checkpoint(root)?;
        source.walk(&[root], &mut seen, &mut |link, is_new| {
            let Some(block) = is_new.then(|| source.block(link.cid)).transpose()?.flatten() else { return Ok(()) };
            let matches = match target {
                EraseTarget::Block(cid) => *cid == link.cid,
                EraseTarget::Text(text) => holds(block.bytes(), text),
            };
            found.extend(matches.then(|| EraseMatch {
                cid: link.cid,
                step,
                kind: event.kind(),
                bytes: block.bytes().len() as u64,
            }));
            Ok(())
        })?;
    }
    Ok(found)
}

fn holds(bytes: &[u8], wanted: &str) -> bool {
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    for _ in 0..ESCAPE_LEVELS {
        if text.contains(wanted) || !text.contains('\\') {
            break;
        }
        text = unescape(&text);
    }
    text.contains(wanted)
}

/// Resolves JSON's escapes wherever they stand, since broken JSON can hold the text too.
fn unescape(text: &str) -> String {
    static ESCAPES: std::sync::OnceLock<Option<regex_lite::Regex>> = std::sync::OnceLock::new();
    let Some(escapes) = ESCAPES.get_or_init(|| regex_lite::Regex::new(r#"(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+"#).ok())
    else {
        return text.into();
    };
    escapes
        .replace_all(text, |run: &regex_lite::Captures<'_>| Raw::parse(&format!("\"{}\"", &run[0])).text())
        .into_owned()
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
