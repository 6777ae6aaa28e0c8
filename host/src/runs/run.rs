//! A run that is open: how it is made or restored, locked and read.

use std::sync::Arc;

use reseal_kernel::{Block, CallId, Checkpoint, Cid, Entry, Spec, Status};

use super::journal::{JournalWriter, Remarks};
use crate::{
    Context, Head, Host, Lock, Result, RunNotes, Snapshot, Source, Stamp,
    engine::Kernel,
    store::{
        name::check_name,
        overlay::{Overlay, Staged},
    },
};

/// A run, and the sole right to move it.
///
/// It has three families of methods:
///
/// - **Events**, such as [`input`](Self::input) and [`approve`](Self::approve), each seal one step. They return once the
///   step is durable. After an error, the run is where the store has it.
/// - [`drive`](Self::drive) gives the run events from a model and tools until it needs a person.
/// - [`unlock`](Self::unlock), [`refresh`](Self::refresh) and [`lock`](Self::lock) share the run with other processes.
///
/// Only the `Run` that released a write, or [claimed](Self::claim) it, shows that write as ready. To every other, and to
/// this one after a failed commit, it is unknown. That is why a write never runs twice.
// A run's state is in two places: an instance of the guest, and the store. An event is first **staged**, which moves the
// guest, and then **committed**, which moves the store. `in_doubt` covers the time between. If anything fails while it is
// set, the guest is thrown away and restored from the store.
pub struct Run {
    pub(crate) host: Host,
    pub(super) kernel: Kernel,
    pub(crate) head: Head,
    /// Whether `head` is in the store yet. A new run's first commit makes it so.
    pub(super) is_stored: bool,
    pub(super) head_block: Block,
    /// The same, decoded.
    pub(super) head_checkpoint: Checkpoint,
    /// The payload that the kernel read last. While calls are open that is their reply, which each status needs.
    pub(super) last_read: Option<Block>,
    pub(super) status: Status,
    /// While steps are staged, the status from before them.
    pub(super) committed_status: Option<Status>,
    pub(super) spec: Arc<Spec>,
    /// The blocks that have been sealed since the last commit.
    pub(crate) staged: Staged,
    /// This is `None` while other processes may move the run. Each event takes the lock first.
    pub(crate) lock: Option<Lock>,
    /// Set when the guest may be ahead of the store.
    pub(super) in_doubt: bool,
    /// The model's context, and the root from which it can be extended.
    pub(super) context: Option<(Cid, Context)>,
    /// A write that this process may start, although this instance of the guest did not release it. See `writes.rs`.
    pub(super) inherited_write: Option<CallId>,
    /// Whether a write that an event releases is left unclaimed, for whoever drives the run next.
    pub(super) leaves_writes_unclaimed: bool,
    /// What a person should know of its latest snapshots. The next observer is told.
    pub(crate) warnings: Vec<String>,
    pub(super) journal_writer: JournalWriter,
    /// What the journal is to say of the event that is being sealed.
    pub(crate) remarks: Remarks,
}

fn new_head(host: &Host, name: &str, root: Cid, notes: RunNotes) -> Result<Head> {
    check_name(name)?;
    let notes = RunNotes { guest: host.engine.guest_cid(), ..notes.for_another_run() };
    let id = data_encoding::HEXLOWER.encode(&crate::random::<16>()?);
    Ok(Head { name: name.into(), id, root, generation: 0, notes })
}

impl Run {
    /// Wraps a kernel that stands at `head`.
    fn assemble(host: &Host, mut kernel: Kernel, head: Head, staged: Staged) -> Result<Self> {
        let status = kernel.status(&head.id, &staged)?;
        let spec = Arc::new(kernel.spec(status.definition, &staged)?);
        let head_block = <dyn Source>::require(&staged, head.root)?;
        Ok(Self {
            host: host.clone(),
            kernel,
            journal_writer: JournalWriter::of(host, &head, &staged)?,
            remarks: Remarks::default(),
            head,
            is_stored: false,
            head_checkpoint: head_block.decode()?,
            head_block,
            last_read: None,
            status,
            committed_status: None,
            spec,
            staged,
            lock: None,
            in_doubt: false,
            context: None,
            inherited_write: None,
            leaves_writes_unclaimed: false,
            warnings: Vec::new(),
        })
    }

    /// A new run at step 0, which is not stored until its first commit.
    pub(crate) fn stage_start(host: &Host, name: &str, agent: &Stamp, notes: RunNotes) -> Result<Self> {
        let mut kernel = Kernel::new(&host.engine);
        let mut staged = Staged::over(host.store.clone());
        let (definition, blocks, _) = kernel.define(&agent.spec)?;
        staged.add(agent.modules.iter().cloned().chain(blocks));
        let mut step = kernel.start(definition, &staged)?;
        step.complete(Vec::new(), None, &staged)?;
        staged.add(step.blocks);
        let mut run = Self::assemble(host, kernel, new_head(host, name, step.root, notes)?, staged)?;
        run.journal_writer.steps = 1;
        Ok(run)
    }

    /// A new run at the root of `from`, which is not stored until its first commit.
    pub(crate) fn stage_copy(host: &Host, name: &str, from: &Snapshot, notes: RunNotes) -> Result<Self> {
        let mut run = Self::stage_bare_copy(host, name, from, notes)?;
        run.inherit_journal(from)?;
        Ok(run)
    }

    /// The same, with no journal yet.
    pub(super) fn stage_bare_copy(host: &Host, name: &str, from: &Snapshot, mut notes: RunNotes) -> Result<Self> {
        notes.copied_at = Some(from.checkpoint()?.step);
        // A server must not start to drive a copy unasked.
        notes.served = None;
        let mut kernel = Kernel::new(&host.engine);
        let staged = Staged::over(from.source.clone());
        kernel.restore(from.root, &staged)?;
        Self::assemble(host, kernel, new_head(host, name, from.root, notes)?, staged)
    }

    pub(crate) fn restore(host: &Host, head: Head, lock: Option<Lock>) -> Result<Self> {
        // On a remote store, these two round trips replace one for each block that the guest asks for.
        let mut blocks = host.store.read_ahead(&[head.root])?;
        let links: Vec<Cid> =
            blocks.iter().flat_map(|block| block.links().unwrap_or_default()).map(|link| link.cid).collect();
        blocks.extend(host.store.read_ahead(&[&links, head.notes.journal.as_slice()].concat())?);
        let staged = Staged::over(Arc::new(Overlay::holding(blocks, host.store.clone())));

        let mut kernel = Kernel::new(&host.engine);
        kernel.restore(head.root, &staged)?;
        let mut run = Self::assemble(host, kernel, head, staged)?;
        run.head.notes.guest = host.engine.guest_cid();
        Ok(Self { is_stored: true, lock, ..run })
    }

    /// Restores the run from the store. Any write that it had released is unknown from here on.
    pub(crate) fn reload(&mut self) -> Result<()> {
        tracing::debug!(run = self.head.name, "restoring the run from the store");
        // If the store cannot be read now, this makes the next call try again.
        self.in_doubt = true;
        let restored = Self::restore(&self.host, self.host.head(&self.head.name)?, None)?;
        *self = Self {
            lock: self.lock.take(),
            leaves_writes_unclaimed: self.leaves_writes_unclaimed,
            remarks: std::mem::take(&mut self.remarks),
            warnings: std::mem::take(&mut self.warnings),
            ..restored
        };
        Ok(())
    }

    /// Lets other processes move the run. The next event takes the right back, or fails as `busy`.
    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// Catches up with whatever other processes did since [`Run::unlock`].
    pub fn refresh(&mut self) -> Result<&Status> {
        if self.in_doubt {
            self.reload()?;
            return Ok(&self.status);
        }
        let stored = self.host.head(&self.head.name)?;
        let is_at_same_step = stored.id == self.head.id && stored.root == self.head.root;
        if is_at_same_step && stored.generation == self.head.generation {
            return Ok(&self.status);
        }
        if is_at_same_step && self.ready_write().is_some() {
            // An erasure or a failure is a commit that seals no step. Reloading would make an unstarted write unknown.
            self.journal_writer = JournalWriter::of(&self.host, &stored, &self.staged)?;
            self.head.notes.journal = stored.notes.journal;
            self.head.generation = stored.generation;
            self.context = None;
            self.last_read = None;
        } else {
            self.reload()?;
        }
        Ok(&self.status)
    }

    /// Takes the right to move the run, if it was let go, and catches up.
    pub fn lock(&mut self) -> Result<&Status> {
        if self.lock.is_some() && !self.in_doubt {
            return Ok(&self.status);
        }
        if self.lock.is_none() {
            self.lock = Some(self.host.store.lock(&self.head.name)?);
        }
        self.refresh()
    }

    /// Fails with the kind `stale` unless the run is at `step`, which is where a caller last saw it.
    pub(crate) fn expect_step(&self, step: u64) -> Result<()> {
        if step == self.status.step {
            return Ok(());
        }
        Err(reseal_kernel::Error::Stale { answers: step, head: self.status.step }.into())
    }

    /// The run's name.
    pub fn name(&self) -> &str {
        &self.head.name
    }

    /// What the run waits for.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// The most that one call into the guest has taken since the run was opened.
    pub fn peak(&self) -> crate::Peak {
        self.kernel.peak()
    }

    /// The stamped agent.
    pub fn spec(&self) -> &Arc<Spec> {
        &self.spec
    }

    /// The notes beside the run.
    pub fn notes(&self) -> &RunNotes {
        &self.head.notes
    }

    /// The notes beside the run. Changes are stored with its next step.
    pub(crate) fn notes_mut(&mut self) -> &mut RunNotes {
        &mut self.head.notes
    }

    /// The run as it stands, for reading.
    pub fn snapshot(&self) -> Snapshot {
        self.host.snapshot_of(self.head.clone())
    }

    /// What the model is to be shown. It costs what was added since the last time.
    pub fn context(&mut self) -> Result<&Context> {
        let (since, earlier) = self.context.take().unzip();
        let plan = self.kernel.plan(self.head.root, since, &self.staged)?;
        let context = Context::splice(earlier, &plan, &self.spec, &self.staged)?;
        // A plan can only be extended from a root with nothing pending.
        let root = match plan.pending.first() {
            Some(Entry::Assistant { step, .. }) => {
                <dyn Source>::seek(&*self.host.store, self.head.root, step.saturating_sub(1))?
            }
            _ => self.head.root,
        };
        let (_, context) = self.context.insert((root, context));
        Ok(context)
    }

    pub(crate) fn checkpoint(&self) -> &Checkpoint {
        &self.head_checkpoint
    }

    /// The store, with the payload that the kernel read last cached in front of it.
    pub(crate) fn source(&self) -> impl Source + '_ {
        Overlay::holding(Vec::from_iter(self.last_read.clone()), &*self.host.store)
    }
}
