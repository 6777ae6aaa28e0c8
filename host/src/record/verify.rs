//! Verifies a chain, and gives six verdicts on it.
//!
//! - *Intact*: every block is present or erased, and matches its CID.
//! - *Replayed*: every step follows from its parent and its event.
//! - *Expected*: the head is a root that the verifier knows from elsewhere.
//! - *Signed*: a signer whom the verifier trusts has signed the head, and in an audit bundle the journal too.
//! - *Approved*: an approver whom the verifier trusts has signed every approval.
//! - *Timestamped*: an authority that the verifier trusts says that the bundle existed by some time.
//!
//! A fault in the record is a problem in the [`Verdict`]. Any other failure, such as an unreadable store, is an error.

use std::time::SystemTime;

use reseal_kernel::{Cid, Codec, Mode};
use serde::Serialize;

use crate::{
    Approval, Authorities, Erasure, Error, ErrorKind, Heads, Replay, Result, Signers, Snapshot,
    record::journal::rfc3339, store::source::CidSet,
};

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
    /// The people whom it trusts to approve calls.
    pub approvers: Option<Signers>,
    /// The authorities whom it trusts to tell the time. Keys are then judged at that time, and not now.
    pub timestamp_authorities: Option<Authorities>,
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
    /// Whether a trusted approver signed every approval.
    pub approved: Option<bool>,
    /// Whether a trusted authority timestamped the bundle.
    pub timestamped: Option<bool>,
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
    /// The latest entry of the journal, if there is one.
    pub journal: Option<Cid>,
    /// The approvals that a trusted approver signed.
    pub approvals: Vec<Approval>,
    /// The earliest time that a trusted authority gave, in RFC 3339.
    pub timestamp: Option<String>,
}

impl Verdict {
    /// The verdict on a bundle that cannot be opened.
    pub(crate) fn unreadable(why: &Error, trust: &Trust) -> Self {
        Self {
            expected: trust.root.map(|_| false),
            signed: trust.signers.as_ref().map(|_| false),
            approved: trust.approvers.as_ref().map(|_| false),
            timestamped: trust.timestamp_authorities.as_ref().map(|_| false),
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
        // A journal that cannot be read has been reported already. A signature must cover it all the same.
        let heads = self.heads().unwrap_or(Heads { root: self.root, journal: self.journal_head });
        verdict.journal = heads.journal;
        let authorities = trust.timestamp_authorities.as_ref();
        let stamped = authorities.and_then(|authorities| self.verify_timestamps(heads, authorities, &mut verdict));
        let time = stamped.unwrap_or_else(SystemTime::now);
        if let Some(signers) = &trust.signers {
            // A store's own journal grows with each erasure, so there a signature of the root is enough.
            let covered = if self.bundle.is_some() { heads } else { self.root.into() };
            self.verify_signatures(&[covered, heads], signers, time, &mut verdict)?;
        }
        if let Some(approvers) = &trust.approvers {
            self.verify_approvals(approvers, time, &mut verdict)?;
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

    /// Gives the earliest time that is proved.
    fn verify_timestamps(&self, heads: Heads, authorities: &Authorities, verdict: &mut Verdict) -> Option<SystemTime> {
        let tokens = self.bundle.as_ref().map_or(&[][..], |bundle| bundle.timestamps_of(heads));
        let times: Vec<_> = tokens.iter().map(|token| authorities.verify(token, heads)).collect();
        let earliest = times.iter().flatten().min().copied();
        verdict.timestamped = Some(earliest.is_some());
        verdict.timestamp = earliest.map(rfc3339);
        if tokens.is_empty() {
            verdict.problems.push("there is no timestamp; `reseal timestamp` adds one to a bundle".into());
        } else if earliest.is_none() {
            verdict
                .problems
                .extend(times.into_iter().filter_map(Result::err).map(|fault| format!("a timestamp {fault}")));
        }
        earliest
    }

    fn verify_approvals(&self, approvers: &Signers, time: SystemTime, verdict: &mut Verdict) -> Result<()> {
        let gap = if !verdict.intact || !verdict.replayed {
            Some("the chain does not verify")
        } else if verdict.first > 0 {
            Some("the chain lacks its first steps")
        } else if !verdict.erased.is_empty() && !verdict.unchecked.is_empty() {
            Some("a step that was erased cannot be replayed, and may have passed a gate")
        } else {
            None
        };
        let (approvals, problems) = match gap {
            Some(gap) => (Vec::new(), vec![format!("the approvals cannot be proved, since {gap}")]),
            None => self.check_approvals(approvers, time)?,
        };
        verdict.approved = Some(problems.is_empty());
        verdict.approvals = approvals;
        verdict.problems.extend(problems);
        Ok(())
    }

    /// A signature of any of `accepted` counts.
    fn verify_signatures(
        &self,
        accepted: &[Heads],
        signers: &Signers,
        time: SystemTime,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let mut signatures = Vec::new();
        for heads in accepted {
            let of_heads = self.source.signatures(heads.key())?;
            for signer in signers.who_signed(&heads.statement(), &of_heads, time) {
                if !verdict.signers.contains(&signer) {
                    verdict.signers.push(signer);
                }
            }
            signatures.extend(of_heads);
        }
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
        erased.extend(self.check_journal(chain, &mut seen)?);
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
