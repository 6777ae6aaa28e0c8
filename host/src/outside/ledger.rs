//! The chain that a session reads, and the run that it writes.
//!
//! A session holds its run's lock only while it seals a step, so that people can decide in between. Another execution of
//! the same program could seal steps in between too. Each would then start the same calls, so the one that finds a step
//! of the other's is refused from then on.

use std::sync::Arc;

use reseal_kernel::{Block, CallId, Checkpoint, Cid, Event, Limit, Outside, Payload, Phase};

use super::history::History;
use crate::{
    Decider, Error, ErrorKind, Result, Run, Snapshot, Source, Stamp,
    ignored::Ignored,
    record::journal::{Time, Timing},
    secret::Author,
    tools::Marker,
};

pub(super) struct Ledger {
    pub(super) history: History,
    /// The latest checkpoint that `history` holds.
    pub(super) head: Checkpoint,
    root: Cid,
    /// The chain as it was when the session was opened. Its source also has every later block.
    opened: Snapshot,
    /// A replay has no run.
    run: Option<Run>,
    /// The program's options, until they are known to be in force. A program that only replays leaves the run as it is.
    pending_options: Option<Stamp>,
    has_rival: bool,
}

impl Ledger {
    pub(super) fn open(opened: Snapshot, live: Option<(Run, Stamp)>, ignored: Ignored) -> Result<Self> {
        let mut history = History::new(ignored);
        let source = opened.source();
        for root in source.chain_lazily(opened.root(), 0)? {
            history.add(&source.checkpoint(root?)?, source)?;
        }
        let (run, pending_options) = live.unzip();
        let head = opened.checkpoint()?;
        Ok(Self { history, head, root: opened.root(), opened, run, pending_options, has_rival: false })
    }

    pub(super) fn source(&self) -> &dyn Source {
        self.opened.source()
    }

    pub(super) fn is_replay(&self) -> bool {
        self.run.is_none()
    }

    /// The run as it stands, or the recording.
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        match &self.run {
            Some(run) => run.host.snapshot(run.name()),
            None => Ok(self.opened.clone()),
        }
    }

    fn run(&self) -> &Run {
        self.run.as_ref().expect("nothing goes live in a replay")
    }

    fn run_mut(&mut self) -> &mut Run {
        self.run.as_mut().expect("nothing goes live in a replay")
    }

    pub(super) fn allowed(&self, limit: Limit) -> u64 {
        self.run().spec().limits.allowed(limit)
    }

    /// The gates that the program asks for, even if they are not yet in force.
    pub(super) fn gates(&self) -> &Outside {
        let spec = self.pending_options.as_ref().map_or(&**self.run().spec(), |options| &options.spec);
        spec.outside.as_ref().expect("a session is opened only on an outside loop")
    }

    pub(super) fn payload(&self, text: &str) -> Result<(Payload, Block)> {
        self.run().payload(text.as_bytes(), Author::Program)
    }

    pub(super) fn key_of(&self, call: CallId) -> String {
        call.key(&self.run().head.id)
    }

    /// Shows other processes that a write is running, so that nobody retries it meanwhile.
    pub(super) fn mark_running(&self, call: CallId) -> Option<Marker> {
        let marker = self.run().host.site().markers().create(&self.key_of(call));
        // The write is released already. Without a marker it is unknown to others, which is still safe.
        marker.inspect_err(|cause| tracing::warn!("call {call} cannot be marked as running: {cause}")).ok()
    }

    /// Gets ready for a step to go live: reads what people have decided, and puts the program's options in force.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        self.run_mut().refresh()?;
        self.read_steps_of_others()?;
        self.expect_to_be_in_charge()?;
        if let Some(options) = self.pending_options.clone() {
            if !self.run_mut().is_stamped_with(&options)? {
                self.with_lock(|ledger| {
                    ledger.expect_to_be_in_charge()?;
                    // The program changed its options, and the user whom it runs as decided nothing.
                    ledger.run_mut().decided_by(&Decider::default(), |run| run.amend(&options))
                })?;
            }
            self.pending_options = None;
        }
        Ok(())
    }

    /// Seals a step that starts or records something new.
    pub(super) fn seal(&mut self, event: Event, payloads: Vec<Block>) -> Result<()> {
        self.with_lock(|ledger| {
            ledger.expect_to_be_in_charge()?;
            ledger.run_mut().feed_from_executor(event, payloads)
        })
    }

    /// Runs `seal`, and has the journal say that what it seals started then.
    pub(super) fn timed(&mut self, started: Time, seal: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.run_mut().remarks.took = Some(Timing::since(started));
        let sealed = seal(self);
        self.run_mut().remarks.took = None;
        sealed
    }

    pub(super) fn note_failure(&mut self, why: &str) -> Result<()> {
        self.with_lock(|ledger| ledger.run_mut().note_failure(why))
    }

    /// Seals the result of a live call. That has happened, so it is sealed even if another execution has taken over.
    pub(super) fn seal_result(&mut self, event: Event, payload: Block) -> Result<()> {
        self.with_lock(|ledger| ledger.run_mut().feed_from_executor(event, vec![payload]))
    }

    fn with_lock(&mut self, seal: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let locked = self.run_mut().lock().map(drop);
        let sealed = locked.and_then(|()| self.read_steps_of_others()).and_then(|()| seal(self));
        self.run_mut().unlock();
        sealed?;
        self.read_new_steps(|_| {})
    }

    fn read_steps_of_others(&mut self) -> Result<()> {
        if self.opened.head().is_some_and(|opened| opened.id != self.run().head.id) {
            return Err(self.conflict("was removed, and made again"));
        }
        let mut has_rival = self.has_rival;
        let read = self.read_new_steps(|event| {
            has_rival |= matches!(event, Event::ProgramReply(_) | Event::ProgramCall(_) | Event::Launch { .. });
        });
        self.has_rival = has_rival;
        read
    }

    fn read_new_steps(&mut self, mut inspect: impl FnMut(&Event)) -> Result<()> {
        let latest = self.run().head.root;
        if latest == self.root {
            return Ok(());
        }
        let source: Arc<dyn Source> = self.opened.source.clone();
        for root in source.chain(latest, self.head.step + 1)? {
            let checkpoint = source.checkpoint(root)?;
            if checkpoint.parent != Some(self.root) {
                return Err(self.conflict("no longer continues from the step that this program had reached"));
            }
            inspect(&checkpoint.event);
            self.history.add(&checkpoint, &*source)?;
            self.head = checkpoint;
            self.root = root;
        }
        Ok(())
    }

    fn expect_to_be_in_charge(&self) -> Result<()> {
        if self.has_rival {
            return Err(self.conflict("was advanced by another execution of its program"));
        }
        if self.head.phase == Phase::Idle {
            let reason = format!("run {} was cancelled", self.run().name());
            return Err(Error::new(ErrorKind::Cancelled, reason).with_hint("start a run under another name"));
        }
        Ok(())
    }

    fn conflict(&self, what_happened: &str) -> Error {
        Error::new(ErrorKind::Conflict, format!("run {} {what_happened}", self.run().name()))
            .with_hint("run one copy of the program at a time for each name")
    }
}
