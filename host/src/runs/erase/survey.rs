//! Finds out what each run of a store holds, and reads each block once however many runs share it.

use std::collections::HashMap;

use reseal_kernel::{Block, Cid, Codec, Position};

use super::{Doomed, REMEDY_FOR_A_NAME, derived, listed, search::Search};
use crate::{
    Error, Head, Result, Source,
    store::source::{ShortKey, expect_known_rules, short_key},
};

/// Something that is true of a block, or of one that it leads to. Each is a bit, so that a set of them is a byte.
#[derive(Clone, Copy)]
pub(super) enum Finding {
    /// It is to be erased.
    Doomed = 1,
    /// It is a payload that holds the text, and stays.
    OtherPayload = 2,
    /// It is a payload that holds the text in another letter case.
    OtherCase = 4,
    /// It is structured, and has the text in a name.
    Name = 8,
    /// It cannot be read.
    Damage = 16,
    /// It is a summary that stays, and that the model wrote after it had seen a doomed payload.
    LaterSummary = 32,
}

/// A piece of work in the walk, which has no bound on its depth and so cannot recurse.
enum Visit {
    Enter(Cid),
    /// Every block that this one links has been surveyed.
    Leave(Cid, Reading),
}

/// What one block shows by itself.
#[derive(Default)]
struct Reading {
    findings: u8,
    links: Vec<Cid>,
    /// Whether it is a checkpoint that holds a summary which is not to be erased.
    keeps_summary: bool,
}

/// The findings of each block.
pub(super) struct Survey<'a> {
    source: &'a dyn Source,
    search: Option<&'a Search>,
    findings: HashMap<ShortKey, u8>,
}

impl<'a> Survey<'a> {
    /// Surveys every run, and adds to `doomed` whatever was derived from it in any of them.
    pub(super) fn of(
        source: &'a dyn Source,
        heads: &[Head],
        search: Option<&'a Search>,
        doomed: &mut Doomed,
    ) -> Result<Self> {
        loop {
            let (mut survey, known) = (Self { source, search, findings: HashMap::new() }, doomed.len());
            for head in heads {
                survey.walk(head.root, doomed)?;
            }
            // A block that was surveyed before it was doomed has the wrong findings.
            if doomed.len() == known {
                return Ok(survey);
            }
        }
    }

    pub(super) fn has(&self, head: &Head, finding: Finding) -> bool {
        self.findings.get(&short_key(head.root)).is_some_and(|findings| findings & finding as u8 != 0)
    }

    /// Names the runs in which the text is, or may be, where erasing does not reach it.
    pub(super) fn out_of_reach(&self, heads: &[Head]) -> Vec<String> {
        let describe = |(finding, before, after): (Finding, &str, &str)| {
            let runs = heads.iter().filter(|head| self.has(head, finding));
            let runs: Vec<String> = runs.map(|head| head.name.clone()).collect();
            (!runs.is_empty()).then(|| format!("{before} {}{after}", listed(&runs, ", ")))
        };
        let remedy_for_a_name = format!("; {REMEDY_FOR_A_NAME}");
        let notes = [
            (Finding::OtherCase, "the text is in another letter case in", "; erase each spelling"),
            (Finding::Name, "the text is in the name of a plane, a tool or a persona in", &remedy_for_a_name),
            (
                Finding::LaterSummary,
                "a later summary may retell the text in other words in",
                "; read it with `log`, and erase it by some of those words",
            ),
            (
                Finding::Damage,
                "damage kept the search from part of",
                ", and may keep the blocks of removed runs from being freed; repair or `rm` that, and erase again",
            ),
        ];
        notes.into_iter().filter_map(describe).collect()
    }

    fn walk(&mut self, root: Cid, doomed: &mut Doomed) -> Result<()> {
        // A run under later rules may need a payload in a way that this release cannot see.
        if let Ok(Some(head)) = self.source.block(root) {
            expect_known_rules(&head, |cid| self.source.block(cid))?;
        }
        let mut pending = vec![Visit::Enter(root)];
        while let Some(visit) = pending.pop() {
            match visit {
                Visit::Enter(cid) if self.findings.contains_key(&short_key(cid)) => {}
                Visit::Enter(cid) => {
                    let reading = match self.read(cid, doomed) {
                        Err(error) if error.is_bad_record() => {
                            Reading { findings: Finding::Damage as u8, ..Reading::default() }
                        }
                        read => read?,
                    };
                    let links = reading.links.clone();
                    pending.push(Visit::Leave(cid, reading));
                    pending.extend(links.into_iter().map(Visit::Enter));
                }
                Visit::Leave(cid, reading) => {
                    let below = reading.links.iter().filter_map(|link| self.findings.get(&short_key(*link)));
                    let mut findings = below.fold(reading.findings, |all, findings| all | findings);
                    if reading.keeps_summary && findings & Finding::Doomed as u8 != 0 {
                        findings |= Finding::LaterSummary as u8;
                    }
                    self.findings.insert(short_key(cid), findings);
                }
            }
        }
        Ok(())
    }

    fn read(&self, cid: Cid, doomed: &mut Doomed) -> Result<Reading> {
        if cid.codec() == Codec::Raw {
            let findings = self.read_payload(cid, doomed)?.map_or(0, |finding| finding as u8);
            return Ok(Reading { findings, ..Reading::default() });
        }
        let block = self.source.block(cid)?.ok_or_else(|| Error::missing(cid))?;
        let mut links: Vec<Cid> = block.links()?.into_iter().map(|link| link.cid).collect();
        let Ok(position) = block.peek::<Position>() else {
            return Ok(Reading { findings: self.read_names(&block), links, keeps_summary: false });
        };
        if self.source.held_parent(cid, &position)?.is_none() {
            links.retain(|link| Some(*link) != position.parent);
        }
        let checkpoint = block.checkpoint()?;
        // A damaged payload must not hide the rest of the chain. The walk meets it in its turn.
        match derived::derived_at(self.source, cid, &checkpoint, doomed) {
            Err(error) if error.is_bad_record() => {}
            derived => doomed.extend(derived?.into_iter().map(|found| (found.cid, found))),
        }
        let keeps_summary = derived::summary_of(&checkpoint).is_some_and(|summary| {
            !doomed.contains_key(&summary) && matches!(self.source.intact_size(summary), Ok(Some(_)))
        });
        Ok(Reading { findings: 0, links, keeps_summary })
    }

    fn read_payload(&self, cid: Cid, doomed: &Doomed) -> Result<Option<Finding>> {
        if doomed.contains_key(&cid) {
            return Ok(Some(Finding::Doomed));
        }
        let Some(search) = self.search else { return Ok(None) };
        // One that is absent has been erased, or else is missing, and holds no text either way.
        let Some(block) = self.source.block(cid)? else { return Ok(None) };
        let bytes = block.bytes();
        Ok(if search.is_in_any_case(bytes) {
            Some(if search.is_in(bytes) { Finding::OtherPayload } else { Finding::OtherCase })
        } else {
            (derived::is_recalled(bytes) && derived::is_cut_quotation(bytes, search)).then_some(Finding::OtherPayload)
        })
    }

    /// Only a definition has names of its own. Memory repeats those of its planes.
    fn read_names(&self, block: &Block) -> u8 {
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
        let Names { planes, tools, personas } = block.peek().unwrap_or_default();
        let named = planes.into_iter().chain(tools).chain(personas);
        let mut names = named.flat_map(|named| [named.name].into_iter().chain(named.title));
        let has_text = self.search.is_some_and(|search| names.any(|name| search.is_in_any_case(name.as_bytes())));
        if has_text { Finding::Name as u8 } else { 0 }
    }
}
