//! Verifies a chain, and gives four verdicts on it.
//!
//! - *Intact*: every block is present or erased, and matches its CID.
//! - *Replayed*: every step follows from its parent and its event.
//! - *Expected*: the head is a root that the verifier knows from elsewhere.
//! - *Signed*: a signer whom the verifier trusts has signed the head.
//!
//! A fault in the record is a problem in the [`Verdict`]. Any other failure, such as an unreadable store, is an error.

use reseal_kernel::{Cid, Codec, Mode};
use serde::Serialize;

use crate::{Erasure, Error, ErrorKind, Replay, Result, Signers, Snapshot, store::source::CidSet};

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

    /// Refuses erasures that are only claimed, unless such claims are allowed.
    pub(crate) fn accept(&self, erased: &[(Cid, Erasure)]) -> Result<()> {
        let claimed = erased.iter().filter(|(_, erasure)| *erasure == Erasure::Claimed).count();
        if claimed == 0 || self.allow_erased {
            return Ok(());
        }
        let why =
            format!("payloads are absent ({claimed}), and only their bundle or source says that they were erased");
        Err(Error::new(ErrorKind::MissingBlock, why).with_hint("--allow-erased accepts that"))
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
        Self {
            expected: trust.root.map(|_| false),
            signed: trust.signers.as_ref().map(|_| false),
            problems: vec![why.to_string()],
            ..Self::default()
        }
    }

    /// Turns a bad verdict into an error.
    pub fn into_result(self) -> Result<Self> {
        if self.ok {
            return Ok(self);
        }
        let kind = if self.intact { ErrorKind::Diverged } else { ErrorKind::Damaged };
        Err(Error::new(kind, self.problems.join("; ")))
    }

    /// Lists a fault of the record as a problem. Any other error says nothing about the record, and is passed on.
    fn note_fault<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is_bad_record() => {
                self.problems.push(error.to_string());
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn note_replay(&mut self, replay: Replay) {
        self.replayed = replay.divergence.is_none();
        if let Some(divergence) = replay.divergence {
            self.problems.push(divergence.to_string());
        }
        self.first = replay.first;
        self.amendments = replay.amendments;
        self.observed = replay.observed;
        self.children = replay.children;
        self.unchecked = replay.unchecked;
    }
}

impl Snapshot {
    /// Verifies the chain. `progress` is called with the steps replayed so far and the total.
    pub fn verify(&self, trust: &Trust, progress: &mut dyn FnMut(u64, u64)) -> Result<Verdict> {
        let verdict = self.collect_verdict(trust, progress);
        match (verdict, self.wrong_head(trust)) {
            // Anyone can make a record look newer, and a wrong head is wrong under any rules.
            (Err(error), Some(why)) if error.has_kind(ErrorKind::Newer) => {
                Ok(Verdict { root: Some(self.root), ..Verdict::unreadable(&error.within(why), trust) })
            }
            (verdict, _) => verdict,
        }
    }

    fn collect_verdict(&self, trust: &Trust, progress: &mut dyn FnMut(u64, u64)) -> Result<Verdict> {
        let steps = self.checkpoint().ok().map(|head| head.step);
        let mut verdict = Verdict { root: Some(self.root), steps, ..Verdict::default() };
        self.verify_chain(trust, progress, &mut verdict)?;
        verdict.expected = trust.root.map(|root| root == self.root);
        verdict.problems.extend(self.wrong_head(trust));
        if let Some(signers) = &trust.signers {
            self.verify_signatures(signers, &mut verdict)?;
        }
        verdict.ok = verdict.problems.is_empty();
        Ok(verdict)
    }

    /// Decides whether the chain is intact, and whether it replays.
    fn verify_chain(&self, trust: &Trust, progress: &mut dyn FnMut(u64, u64), verdict: &mut Verdict) -> Result<()> {
        let Some(chain) = verdict.note_fault(self.source().chain(self.root, 0))? else { return Ok(()) };
        let checked = self.replay_chain(&chain, || self.check_blocks(&chain), progress);
        let Some((erased, replay)) = verdict.note_fault(checked)? else { return Ok(()) };

        verdict.intact = true;
        verdict.note_fault(trust.accept(&erased))?;
        verdict.erased = erased.into_iter().map(|(cid, _)| cid).collect();
        if let Some(replay) = verdict.note_fault(replay)? {
            verdict.note_replay(replay);
        }
        // No mode was enforced on a conversation that was only observed.
        verdict.mode = self.spec().ok().filter(|spec| spec.observed.is_none()).map(|spec| spec.mode);
        Ok(())
    }

    /// Describes the problem, if the head is not the expected one.
    fn wrong_head(&self, trust: &Trust) -> Option<String> {
        let expected = trust.root?;
        (expected != self.root).then(|| format!("the head is {}, not the expected {expected}", self.root))
    }

    fn verify_signatures(&self, signers: &Signers, verdict: &mut Verdict) -> Result<()> {
        let signatures = self.source.signatures(self.root)?;
        verdict.signers = signers.who_signed(self.root, &signatures);
        verdict.signed = Some(!verdict.signers.is_empty());
        if signatures.is_empty() {
            verdict.problems.push("the head is not signed".into());
        } else if verdict.signers.is_empty() {
            verdict.problems.push("no allowed signer has signed this head".into());
        }
        Ok(())
    }

    /// Checks that every block under `chain` is intact, and lists those that are erased.
    pub(crate) fn check_links(&self, chain: &[Cid], seen: &mut CidSet) -> Result<Vec<(Cid, Erasure)>> {
        let source = self.source();
        let mut erased = Vec::new();
        source.walk(chain, seen, &mut |link, is_new| {
            // The walk reads each structured block, which checks it. A link that declares a size is checked even if
            // its block was met before, because each link may declare a different one.
            let is_checked = !is_new || link.cid.codec() == Codec::DagCbor;
            if is_checked && link.size.is_none() {
                return Ok(());
            }
            match (source.intact_size(link.cid)?, link.size) {
                (Some(size), Some(declared)) if size != declared => {
                    let why = format!("block {} has {size} bytes, not the declared {declared}", link.cid);
                    return Err(Error::new(ErrorKind::Damaged, why));
                }
                (None, _) if is_new => {
                    let erasure = source.erasure(link.cid)?.ok_or_else(|| Error::missing(link.cid))?;
                    erased.push((link.cid, erasure));
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(erased)
    }

    /// Checks every block of the chain, and lists those that are erased.
    ///
    /// The model's window must be complete, and no block of a bundle may be unreferenced.
    pub(crate) fn check_blocks(&self, chain: &[Cid]) -> Result<Vec<(Cid, Erasure)>> {
        let mut seen = CidSet::default();
        let mut erased = self.check_links(chain, &mut seen)?;
        let oldest = chain[0];
        let first = self.source().checkpoint(oldest)?.step;
        if let Some(bundle) = &self.bundle {
            bundle.check_holds_only_chain(self.root, first, &mut seen)?;
        }
        if first > self.checkpoint()?.window {
            let why =
                format!("the chain is held only from step {first}, block {oldest}, which is inside the model's window");
            return Err(Error::new(ErrorKind::MissingBlock, why));
        }
        // This store may have erased an equal payload from a run of its own. That does not confirm the claim of a run
        // that arrived without the payload.
        if self.head.as_ref().is_some_and(|head| head.notes.claims_erasure) {
            for (_, erasure) in &mut erased {
                *erasure = Erasure::Claimed;
            }
        }
        Ok(erased)
    }
}
