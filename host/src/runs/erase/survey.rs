//! Finds out what each run of a store holds, and reads each block once however many runs share it.
//!
//! A block's findings are its own and those of every block that it links. The findings of a run's head therefore
//! describe the whole run.

use std::collections::HashMap;

use reseal_kernel::{Block, Cid, Codec};

use super::{Matches, REMEDY_FOR_A_NAME, derived, listed, search::Search};
use crate::{
    Error, Head, Result, Source,
    store::is_checkpoint,
    store::source::{Position, ShortKey, expect_known_rules, short_key},
};

/// Something that is true of a block, or of one that it leads to. Each is a bit, so that a set of them is a byte.
#[derive(Clone, Copy)]
pub(super) enum Finding {
    /// It is to be erased.
    Match = 1,
    /// It is a payload that holds the text, and stays.
    OtherPayload = 2,
    /// It is a payload that holds the text in another letter case.
    OtherCase = 4,
    /// It is structured, and has the text in a name.
    Name = 8,
    /// It cannot be read.
    Damage = 16,
    /// It is a summary that stays, and that the model wrote after it had seen a payload that is to be erased.
    LaterSummary = 32,
}

/// A set of findings.
#[derive(Clone, Copy, Default)]
struct Findings(u8);

impl Findings {
    fn contains(self, finding: Finding) -> bool {
        self.0 & finding as u8 != 0
    }

    fn insert(&mut self, finding: Finding) {
        self.0 |= finding as u8;
    }

    fn insert_all(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// A piece of work in the walk, which has no bound on its depth and so cannot recurse.
enum Visit {
    Enter(Cid),
    /// Every block that this one links has been surveyed.
    Leave(Cid, BlockFacts),
}

/// What one block shows by itself.
#[derive(Default)]
struct BlockFacts {
    finding: Option<Finding>,
    links: Vec<Cid>,
    /// Whether it is a checkpoint that holds a summary which is not to be erased.
    keeps_summary: bool,
}

/// The blocks that lead to all the others of a run.
fn tops_of(head: &Head) -> impl Iterator<Item = Cid> {
    [head.root].into_iter().chain(head.notes.journal)
}

/// The findings of each block.
pub(super) struct Survey<'a> {
    source: &'a dyn Source,
    search: Option<&'a Search>,
    findings: HashMap<ShortKey, Findings>,
}

impl<'a> Survey<'a> {
    /// Surveys every run, and adds to `matches` whatever was derived from them in any run.
    pub(super) fn of(
        source: &'a dyn Source,
        heads: &[Head],
        search: Option<&'a Search>,
        matches: &mut Matches,
    ) -> Result<Self> {
        loop {
            let matches_before = matches.len();
            let mut survey = Self { source, search, findings: HashMap::new() };
            for head in heads {
                for top in tops_of(head) {
                    survey.walk(top, matches)?;
                }
            }
            // A block that was surveyed before it became a match has the wrong findings, so a survey that added
            // matches is repeated.
            if matches.len() == matches_before {
                return Ok(survey);
            }
        }
    }

    /// Whether something is true of any block of a run.
    pub(super) fn has(&self, head: &Head, finding: Finding) -> bool {
        tops_of(head).any(|top| self.findings_of(top).contains(finding))
    }

    fn findings_of(&self, cid: Cid) -> Findings {
        self.findings.get(&short_key(cid)).copied().unwrap_or_default()
    }

    /// Names the runs in which the text is, or may be, where erasing does not reach it.
    pub(super) fn out_of_reach(&self, heads: &[Head]) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(runs) = self.runs_with(heads, Finding::OtherCase) {
            notes.push(format!("the text is in another letter case in {runs}; erase each spelling"));
        }
        if let Some(runs) = self.runs_with(heads, Finding::Name) {
            notes.push(format!(
                "the text is in the name of a plane, a tool or a persona in {runs}; {REMEDY_FOR_A_NAME}"
            ));
        }
        if let Some(runs) = self.runs_with(heads, Finding::LaterSummary) {
            let remedy = "read it with `log`, and erase it by some of those words";
            notes.push(format!("a later summary may retell the text in other words in {runs}; {remedy}"));
        }
        if let Some(runs) = self.runs_with(heads, Finding::Damage) {
            let risk = "may keep the blocks of removed runs from being freed";
            let remedy = "repair or `rm` that, and erase again";
            notes.push(format!("damage kept the search from part of {runs}, and {risk}; {remedy}"));
        }
        notes
    }

    /// The same for a redacted copy of one run.
    pub(super) fn left_in_copy(&self, head: &Head) -> Vec<String> {
        let notes = [
            (Finding::OtherCase, "the copy has the text in another letter case; redact each spelling"),
            (Finding::Name, "the copy has the text in the name of a plane, a tool or a persona, which must stay"),
            (Finding::LaterSummary, "a later summary may retell the text in other words; read it with `log`"),
        ];
        notes.into_iter().filter(|(finding, _)| self.has(head, *finding)).map(|(_, note)| note.into()).collect()
    }

    /// The names of the runs that have a finding, as a list for people, if there are any.
    fn runs_with(&self, heads: &[Head], finding: Finding) -> Option<String> {
        let runs: Vec<String> =
            heads.iter().filter(|head| self.has(head, finding)).map(|head| head.name.clone()).collect();
        (!runs.is_empty()).then(|| listed(&runs, ", "))
    }

    fn walk(&mut self, root: Cid, matches: &mut Matches) -> Result<()> {
        // A run under later rules may need a payload in a way that this release cannot see.
        if let Ok(Some(head)) = self.source.block(root) {
            expect_known_rules(&head, |cid| self.source.block(cid))?;
        }
        let mut pending = vec![Visit::Enter(root)];
        while let Some(visit) = pending.pop() {
            match visit {
                Visit::Enter(cid) if self.findings.contains_key(&short_key(cid)) => {}
                Visit::Enter(cid) => {
                    let facts = match self.read(cid, matches) {
                        Ok(facts) => facts,
                        Err(error) if error.is_bad_record() => {
                            BlockFacts { finding: Some(Finding::Damage), ..BlockFacts::default() }
                        }
                        Err(error) => return Err(error),
                    };
                    let links = facts.links.clone();
                    pending.push(Visit::Leave(cid, facts));
                    pending.extend(links.into_iter().map(Visit::Enter));
                }
                Visit::Leave(cid, facts) => {
                    let findings = self.combined_findings(&facts);
                    self.findings.insert(short_key(cid), findings);
                }
            }
        }
        Ok(())
    }

    /// The findings of a block whose links have all been surveyed.
    fn combined_findings(&self, facts: &BlockFacts) -> Findings {
        let mut findings = Findings::default();
        if let Some(own) = facts.finding {
            findings.insert(own);
        }
        for &link in &facts.links {
            findings.insert_all(self.findings_of(link));
        }
        if facts.keeps_summary && findings.contains(Finding::Match) {
            findings.insert(Finding::LaterSummary);
        }
        findings
    }

    /// Reads one block. If it is a checkpoint, its derived payloads are added to `matches`.
    fn read(&self, cid: Cid, matches: &mut Matches) -> Result<BlockFacts> {
        if cid.codec() == Codec::Raw {
            return Ok(BlockFacts { finding: self.read_payload(cid, matches)?, ..BlockFacts::default() });
        }
        let block = self.source.block(cid)?.ok_or_else(|| Error::missing(cid))?;
        let mut links: Vec<Cid> = block.links()?.into_iter().map(|link| link.cid).collect();
        if !is_checkpoint(&block) {
            let finding = self.has_text_in_a_name(&block).then_some(Finding::Name);
            return Ok(BlockFacts { finding, links, keeps_summary: false });
        }
        let position: Position = block.peek()?;
        if self.source.held_parent(cid, &position)?.is_none() {
            links.retain(|link| Some(*link) != position.parent);
        }
        let checkpoint = block.checkpoint()?;
        match derived::derived_at(self.source, cid, &checkpoint, matches, self.search) {
            Ok(found) => matches.extend(found.into_iter().map(|payload| (payload.cid, payload))),
            // A damaged payload must not hide the rest of the chain. The walk reports it when it reaches it.
            Err(error) if error.is_bad_record() => {}
            Err(error) => return Err(error),
        }
        let keeps_summary = derived::summary_of(&checkpoint).is_some_and(|summary| {
            !matches.contains_key(&summary) && matches!(self.source.intact_size(summary), Ok(Some(_)))
        });
        Ok(BlockFacts { finding: None, links, keeps_summary })
    }

    fn read_payload(&self, cid: Cid, matches: &Matches) -> Result<Option<Finding>> {
        if matches.contains_key(&cid) {
            return Ok(Some(Finding::Match));
        }
        let Some(search) = self.search else { return Ok(None) };
        // An absent payload is erased or missing, and holds no text either way.
        let Some(block) = self.source.block(cid)? else { return Ok(None) };
        let bytes = block.bytes();
        if search.is_in_any_case(bytes) {
            return Ok(Some(if search.is_in(bytes) { Finding::OtherPayload } else { Finding::OtherCase }));
        }
        let is_quoted = derived::looks_like_recall_result(bytes) && derived::is_cut_quotation(bytes, search);
        Ok(is_quoted.then_some(Finding::OtherPayload))
    }

    /// Whether a definition has the text in a name. No other block has names of its own.
    fn has_text_in_a_name(&self, block: &Block) -> bool {
        #[derive(serde::Deserialize)]
        struct Named {
            name: String,
            title: Option<String>,
        }
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Names {
            planes: Vec<Named>,
            tools: Vec<Named>,
            personas: Vec<Named>,
        }
        let Some(search) = self.search else { return false };
        let has_text = |name: &str| search.is_in_any_case(name.as_bytes());
        let Names { planes, tools, personas } = block.peek().unwrap_or_default();
        let mut all = planes.iter().chain(&tools).chain(&personas);
        all.any(|named| has_text(&named.name) || named.title.as_deref().is_some_and(has_text))
    }
}
