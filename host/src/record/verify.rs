//! The four verdicts: intact, replayed, expected and signed.

use reseal_kernel::{Cid, Codec, Mode};
use serde::Serialize;

use crate::{Erasure, Error, ErrorKind, Result, Signers, Snapshot, store::source::CidSet};

/// What the verifier knows from elsewhere.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Trust {
    /// The head that it expects.
    pub root: Option<Cid>,
    /// The signers whom it trusts.
    pub signers: Option<Signers>,
    /// Whether it accepts a bundle's claim that blocks were erased.
    pub allow_erased: bool,
}

impl Trust {
    /// Enough to copy or sign a chain. A claim of erasure is kept as a claim, so it gains no trust.
    pub fn for_copying() -> Self {
        Self { allow_erased: true, ..Self::default() }
    }

    pub(crate) fn accept(&self, erased: &[(Cid, Erasure)]) -> Result<()> {
        let claimed = erased.iter().filter(|(_, erasure)| *erasure == Erasure::Claimed).count();
        let why = format!(
            "payloads are absent ({claimed}), and only their bundle or source says that they were erased; --allow-erased accepts that"
        );
        if claimed == 0 || self.allow_erased { Ok(()) } else { Err(Error::new(ErrorKind::MissingBlock, why)) }
    }
}

/// What verification found. A verdict that was not asked for is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether nothing is wrong.
    pub ok: bool,
    /// The head.
    pub root: Option<Cid>,
    /// The head's step.
    pub steps: Option<u64>,
    /// Whether every block is there, or erased, and matches its CID and declared size.
    pub intact: bool,
    /// Whether every step that could be run again gave the same root.
    pub replayed: bool,
    /// Whether the head is the expected root.
    pub expected: Option<bool>,
    /// Whether a trusted signer signed the head.
    pub signed: Option<bool>,
    /// The payloads that were erased.
    pub erased: Vec<Cid>,
    /// What is wrong.
    pub problems: Vec<String>,
    /// The trusted signers who signed.
    pub signers: Vec<String>,
    /// The mode in force at the head.
    pub mode: Option<Mode>,
    /// The first step that is held.
    pub first: u64,
    /// The steps at which the definition was amended.
    pub amendments: Vec<u64>,
    /// How many steps only observe someone else's conversation.
    pub observed: u64,
    /// How many chains of children, at any depth, were verified too.
    pub children: u64,
    /// The steps that could only be hash-checked.
    pub unchecked: Vec<u64>,
}

impl Verdict {
    /// The verdict on a bundle that cannot be opened.
    pub(crate) fn unreadable(why: &Error, trust: &Trust) -> Self {
        let (expected, signed) = (trust.root.map(|_| false), trust.signers.as_ref().map(|_| false));
        Self { expected, signed, problems: vec![why.to_string()], ..Self::default() }
    }

    /// Turns a bad verdict into an error.
    pub fn into_result(self) -> Result<Self> {
        let kind = if self.intact { ErrorKind::Diverged } else { ErrorKind::Damaged };
        if self.ok { Ok(self) } else { Err(Error::new(kind, self.problems.join("; "))) }
    }

    /// Notes a fault of the record. Any other error says nothing about the record, and is passed on.
    fn attempt<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.is_bad_record() => self.problems.push(error.to_string()),
            other => return other.map(Some),
        }
        Ok(None)
    }
}

impl Snapshot {
    /// Verifies the chain. `progress` hears the steps replayed and the steps in all.
    pub fn verify(&self, trust: &Trust, progress: &mut dyn FnMut(u64, u64)) -> Result<Verdict> {
        match (self.judge(trust, progress), self.unexpected(trust)) {
            // Anyone can make a record look newer, and a wrong head is wrong under any rules.
            (Err(error), Some(why)) if error.has_kind(ErrorKind::Newer) => {
                Ok(Verdict { root: Some(self.root), ..Verdict::unreadable(&error.within(why), trust) })
            }
            (verdict, _) => verdict,
        }
    }

    fn unexpected(&self, trust: &Trust) -> Option<String> {
        trust
            .root
            .filter(|root| *root != self.root)
            .map(|root| format!("the head is {}, not the expected {root}", self.root))
    }

    fn judge(&self, trust: &Trust, progress: &mut dyn FnMut(u64, u64)) -> Result<Verdict> {
        let mut verdict = Verdict { root: Some(self.root), ..Verdict::default() };
        verdict.steps = self.checkpoint().ok().map(|head| head.step);
        let checked = self
            .source()
            .chain(self.root, 0)
            .and_then(|chain| self.replay_chain(&chain, || self.check_blocks(&chain), progress));
        if let Some((erased, replay)) = verdict.attempt(checked)? {
            verdict.intact = true;
            verdict.attempt(trust.accept(&erased))?;
            verdict.erased = erased.into_iter().map(|(cid, _)| cid).collect();
            if let Some(replay) = verdict.attempt(replay)? {
                verdict.replayed = replay.divergence.is_none();
                verdict.problems.extend(replay.divergence.map(|divergence| divergence.to_string()));
                (verdict.first, verdict.observed, verdict.children) = (replay.first, replay.observed, replay.children);
                (verdict.amendments, verdict.unchecked) = (replay.amendments, replay.unchecked);
            }
            verdict.mode = self.spec().ok().filter(|spec| spec.observed.is_none()).map(|spec| spec.mode);
        }
        verdict.expected = trust.root.map(|root| root == self.root);
        verdict.problems.extend(self.unexpected(trust));
        if let Some(signers) = &trust.signers {
            let signatures = self.source.signatures(self.root)?;
            verdict.signers = signers.who_signed(self.root, &signatures);
            verdict.signed = Some(!verdict.signers.is_empty());
            if verdict.signers.is_empty() {
                let why = if signatures.is_empty() {
                    "the head is not signed"
                } else {
                    "no allowed signer has signed this head"
                };
                verdict.problems.push(why.into());
            }
        }
        verdict.ok = verdict.problems.is_empty();
        Ok(verdict)
    }

    /// Checks that every block under `chain` is intact, and lists those that are erased.
    pub(crate) fn check_links(&self, chain: &[Cid], seen: &mut CidSet) -> Result<Vec<(Cid, Erasure)>> {
        let (source, mut erased) = (self.source(), Vec::new());
        source.walk(chain, seen, &mut |link, is_new| {
            // Every reference declares a size, and any one of them may be false.
            // The walk has read a structured block, and so checked it.
            if link.size.is_none() && (!is_new || link.cid.codec() == Codec::DagCbor) {
                return Ok(());
            }
            match (source.intact_size(link.cid)?, link.size) {
                (Some(size), Some(declared)) if size != declared => {
                    return Err(Error::new(
                        ErrorKind::Damaged,
                        format!("block {} has {size} bytes, not the declared {declared}", link.cid),
                    ));
                }
                (None, _) if is_new => {
                    erased.push((link.cid, source.erasure(link.cid)?.ok_or_else(|| Error::missing(link.cid))?))
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(erased)
    }

    /// The same for all that is held of this chain, which must have its window and nothing astray.
    pub(crate) fn check_blocks(&self, chain: &[Cid]) -> Result<Vec<(Cid, Erasure)>> {
        let mut seen = CidSet::default();
        let (mut erased, first) = (self.check_links(chain, &mut seen)?, self.source().checkpoint(chain[0])?.step);
        if let Some(bundle) = &self.bundle {
            bundle.check_accounts(self.root, first, &mut seen)?;
        }
        if first > self.checkpoint()?.window {
            let why = format!(
                "the chain is held only from step {first}, block {}, which is inside the model's window",
                chain[0]
            );
            return Err(Error::new(ErrorKind::MissingBlock, why));
        }
        // This store may have erased an equal payload from a run of its own, which vouches for no other.
        if self.head.as_ref().is_some_and(|head| head.notes.claims_erasure) {
            erased.iter_mut().for_each(|(_, erasure)| *erasure = Erasure::Claimed);
        }
        Ok(erased)
    }
}
