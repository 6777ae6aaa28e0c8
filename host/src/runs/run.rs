//! A run that is open for moving: each event is sealed, then stored, and only then acted on.

use std::{sync::Arc, time::SystemTime};

use reseal_kernel::{Block, CallId, Checkpoint, Cid, Event, Limit, Payload, Spec, Status};

use crate::{
    Context, Error, ErrorKind, Extras, Head, Host, Lock, Reply, Result, RunNotes, Snapshot, Source, Stamp,
    engine::Kernel,
    runs::parking::show_as_ready,
    secret::Author,
    store::{
        name::check_name,
        overlay::{Overlay, Staged},
    },
};

/// A run, and the sole right to move it.
///
/// Each method that takes an event returns once the new step is durable. After an error the run
/// is where the store has it.
pub struct Run {
    pub(crate) host: Host,
    kernel: Kernel,
    pub(crate) head: Head,
    /// Whether `head` is in the store yet.
    stored: bool,
    head_block: Block,
    pub(super) status: Status,
    spec: Arc<Spec>,
    pub(crate) staged: Staged,
    pub(crate) lock: Option<Lock>,
    /// Set when the guest may be ahead of the store.
    pub(super) in_doubt: bool,
    context: Option<(Cid, Context)>,
    /// A write that this process released through an instance that it has since dropped. See `parking.rs`.
    pub(super) inherited_write: Option<CallId>,
}

fn new_head(host: &Host, name: &str, root: Cid, mut notes: RunNotes) -> Result<Head> {
    check_name(name)?;
    (notes.guest, notes.parent) = (host.engine.guest_cid(), None);
    Ok(Head {
        name: name.into(),
        id: data_encoding::HEXLOWER.encode(&crate::random::<16>()?),
        root,
        generation: 0,
        notes,
    })
}

impl Run {
    fn assemble(host: &Host, mut kernel: Kernel, head: Head, staged: Staged) -> Result<Self> {
        let status = kernel.status(&head.id, &staged)?;
        let spec = Arc::new(kernel.spec(status.definition, &staged)?);
        let head_block = <dyn Source>::require(&staged, head.root)?;
        Ok(Self {
            host: host.clone(),
            kernel,
            head,
            stored: false,
            head_block,
            status,
            spec,
            staged,
            lock: None,
            in_doubt: false,
            context: None,
            inherited_write: None,
        })
    }

    pub(crate) fn stage_start(host: &Host, name: &str, agent: &Stamp, notes: RunNotes) -> Result<Self> {
        let (mut kernel, mut staged) = (Kernel::new(&host.engine), Staged::over(host.store.clone()));
        let (definition, blocks, _) = kernel.define(&agent.spec)?;
        staged.add(agent.modules.iter().cloned().chain(blocks));
        let mut step = kernel.start(definition, &staged)?;
        step.complete(Vec::new(), None, &staged)?;
        staged.add(step.blocks);
        Self::assemble(host, kernel, new_head(host, name, step.root, notes)?, staged)
    }

    pub(crate) fn stage_copy(host: &Host, name: &str, from: &Snapshot, mut notes: RunNotes) -> Result<Self> {
        notes.copied_at = Some(from.checkpoint()?.step);
        let (mut kernel, staged) = (Kernel::new(&host.engine), Staged::over(from.source.clone()));
        kernel.restore(from.root, &staged)?;
        Self::assemble(host, kernel, new_head(host, name, from.root, notes)?, staged)
    }

    pub(crate) fn restore(host: &Host, head: Head, lock: Option<Lock>) -> Result<Self> {
        let mut ahead = host.store.read_ahead(&[head.root])?;
        let links = ahead.iter().flat_map(|block| block.links().unwrap_or_default()).map(|link| link.cid);
        ahead.extend(host.store.read_ahead(&Vec::from_iter(links))?);
        let source = Arc::new(Overlay::holding(ahead, host.store.clone()));
        let (mut kernel, staged) = (Kernel::new(&host.engine), Staged::over(source));
        kernel.restore(head.root, &staged)?;
        let mut run = Self::assemble(host, kernel, head, staged)?;
        run.head.notes.guest = host.engine.guest_cid();
        Ok(Self { stored: true, lock, ..run })
    }

    /// Restores the run from the store. Any write that it had released is unknown from here on.
    pub(crate) fn reload(&mut self) -> Result<()> {
        self.in_doubt = true;
        let fresh = Self::restore(&self.host, self.host.head(&self.head.name)?, None)?;
        *self = Self { lock: self.lock.take(), ..fresh };
        Ok(())
    }

    /// Lets other processes move the run. The next event takes the right back, or fails as `busy`.
    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// Catches up with whatever other processes did since [`Run::unlock`].
    pub fn refresh(&mut self) -> Result<&Status> {
        let stored = if self.in_doubt { None } else { Some(self.host.head(&self.head.name)?) };
        match stored.filter(|stored| stored.id == self.head.id && stored.root == self.head.root) {
            Some(stored) if stored.generation == self.head.generation => {}
            // An erasure counts as a commit and seals no step. Reloading would make an unstarted write unknown.
            Some(stored) if self.ready_write().is_some() => {
                self.head.generation = stored.generation;
                self.context = None;
            }
            _ => self.reload()?,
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
        Snapshot::new(self.host.store.clone(), self.host.engine.clone(), self.head.root).of_run(self.head.clone())
    }

    /// What the model is to be shown. It costs what was added since the last time.
    pub fn context(&mut self) -> Result<&Context> {
        let (since, earlier) = self.context.take().unzip();
        let plan = self.kernel.plan(self.head.root, since, &self.staged)?;
        let context = Context::splice(earlier, &plan, &self.spec, &self.staged)?;
        // A plan can only be extended from a root with nothing pending.
        let root = match plan.pending.first() {
            Some(reseal_kernel::Entry::Assistant { step, .. }) => {
                <dyn Source>::seek(&*self.host.store, self.head.root, step.saturating_sub(1))?
            }
            _ => self.head.root,
        };
        Ok(&self.context.insert((root, context)).1)
    }

    pub(super) fn checkpoint(&self) -> Result<Checkpoint> {
        Ok(self.head_block.decode()?)
    }

    pub(crate) fn bind_tools(&mut self, mut tools: Vec<reseal_kernel::Tool>) -> Result<()> {
        tools.extend(self.kernel.local_tools()?);
        self.kernel.bind(self.status.definition, tools, &self.staged)
    }

    /// Makes the payload for something from outside. All of that passes here, so this is where the key is blanked.
    fn payload(&self, content: &[u8], author: Author) -> Result<(Payload, Block)> {
        let content = self.host.model_key.blanked_from(content, author);
        Ok(Payload::new(&content, self.spec.erasable.then(crate::random).transpose()?))
    }

    /// Seals an event without storing it.
    pub(crate) fn stage(&mut self, event: Event, payloads: Vec<Block>) -> Result<()> {
        // The kernel judges an oversize payload by its size, so it need not enter the guest.
        let read =
            event.reads().filter(|payload| payload.content_bytes() <= self.spec.limits.allowed(Limit::ReplyBytes));
        let read = read.and_then(|payload| payloads.iter().find(|block| block.cid() == payload.cid())).cloned();
        let held = self.staged.blocks.len();
        self.staged.add(read.clone());
        let fed = self.kernel.feed((self.head.root, self.status.step), event, read, &self.staged);
        self.staged.blocks.truncate(held);
        // A refusal changed nothing, but any other failure may have left the guest anywhere.
        let mut step = fed.inspect_err(|error| {
            self.in_doubt |= matches!(error.typed_kind(), ErrorKind::Guest | ErrorKind::Exhausted)
        })?;
        self.in_doubt = true;
        step.complete(payloads, Some(&self.head_block), &self.staged)?;
        self.staged.add(step.blocks);
        let mut status = self.kernel.status(&self.head.id, &self.staged)?;
        // Adoption gives up every write, whoever released it.
        self.inherited_write.take_if(|_| step.checkpoint.event == Event::Adopt);
        show_as_ready(&mut status, self.inherited_write);
        if step.checkpoint.definition != self.status.definition {
            self.spec = Arc::new(self.kernel.spec(step.checkpoint.definition, &self.staged)?);
        }
        self.head_block = <dyn Source>::require(&self.staged, step.root)?;
        (self.head.root, self.status, self.in_doubt) = (step.root, status, false);
        Ok(())
    }

    pub(crate) fn stage_with(&mut self, content: &[u8], event: impl FnOnce(Payload) -> Event) -> Result<()> {
        let (payload, block) = self.payload(content, Author::Speaker)?;
        self.stage(event(payload), vec![block])
    }

    pub(crate) fn stage_adoption(&mut self) -> Result<()> {
        if self.status.needs_adoption { self.stage(Event::Adopt, Vec::new()) } else { Ok(()) }
    }

    pub(crate) fn stage_amendment(&mut self, agent: &Stamp) -> Result<()> {
        let (definition, blocks, _) = self.kernel.define(&agent.spec)?;
        self.staged.add(agent.modules.iter().cloned().chain(blocks));
        self.stage(Event::amend(definition), Vec::new())
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        self.commit_after(&mut std::iter::empty(), &Extras::default())
    }

    /// Stores `earlier` and all that is staged, and moves the head.
    pub(crate) fn commit_after(
        &mut self,
        earlier: &mut dyn Iterator<Item = Result<Block>>,
        extras: &Extras,
    ) -> Result<()> {
        let staged = std::mem::replace(&mut self.staged, Staged::over(self.host.store.clone()));
        if !self.stored && self.lock.is_none() {
            // A run that is being driven has this name, which is the better thing to say.
            let lock = self.host.store.lock(&self.head.name);
            self.lock =
                if matches!(self.host.store.head(&self.head.name), Ok(Some(_))) { lock.ok() } else { Some(lock?) };
        }
        self.head.generation += u64::from(self.stored);
        self.head.notes.updated = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        // A commit in doubt counts as lost: nothing that it released may be started.
        self.in_doubt = true;
        self.host.store.commit(&self.head, &mut earlier.chain(staged.blocks.into_values().map(Ok)), extras)?;
        (self.stored, self.in_doubt) = (true, false);
        Ok(())
    }

    /// Seals and stores any event. `payloads` are the blocks that it links.
    pub fn feed(&mut self, event: Event, payloads: Vec<Block>) -> Result<&Status> {
        self.lock()?;
        let settled_unknown = self.check_no_attempt_is_running(&event)?;
        let before = self.status.clone();
        if let Err(error) = self.stage(event, payloads).and_then(|()| self.commit()) {
            // If the store cannot be read either, the next call tries again.
            if self.in_doubt && self.reload().is_err() {
                self.status = before;
            }
            return Err(error);
        }
        if let Some(key) = settled_unknown {
            self.host.site().markers().forget(&key);
        }
        Ok(&self.status)
    }

    fn feed_with(&mut self, content: Option<&[u8]>, event: impl FnOnce(Option<Payload>) -> Event) -> Result<&Status> {
        let (payload, block) = content.map(|content| self.payload(content, Author::Speaker)).transpose()?.unzip();
        self.feed(event(payload), Vec::from_iter(block))
    }

    pub(crate) fn feed_content(&mut self, content: &[u8], event: impl FnOnce(Payload) -> Event) -> Result<&Status> {
        self.feed_from(Author::Speaker, content, event)
    }

    fn feed_from(&mut self, author: Author, content: &[u8], event: impl FnOnce(Payload) -> Event) -> Result<&Status> {
        let (payload, block) = self.payload(content, author)?;
        self.feed(event(payload), vec![block])
    }

    /// Starts an episode.
    pub fn input(&mut self, text: &str) -> Result<&Status> {
        self.feed_content(text.as_bytes(), Event::input)
    }

    /// Gives the run its model's reply.
    pub fn reply(&mut self, reply: &Reply) -> Result<&Status> {
        let Reply { finish, usage, .. } = *reply;
        if let Some(size) = reply.oversize {
            return self.feed(Event::oversize_reply(size, usage), Vec::new());
        }
        let message = crate::json::minify(&reply.message)
            .map_err(|fault| Error::new(ErrorKind::Event, format!("the reply is {fault}")))?;
        reseal_guest_abi::openai::expect_calls_in_tool_calls(&message)?;
        let (message, block) = self.payload(message.as_bytes(), Author::Speaker)?;
        let mut blocks = vec![block];
        let mut put = |text: &String| {
            self.payload(text.as_bytes(), Author::Speaker).map(|(payload, block)| {
                blocks.push(block);
                payload
            })
        };
        let (original, source) =
            (reply.original.as_ref().map(&mut put).transpose()?, reply.source.as_ref().map(put).transpose()?);
        self.feed(Event::reply(message, finish, usage).with_original(original).with_source(source), blocks)
    }

    /// Gives a call its result, or says why it failed.
    pub fn result(&mut self, call: CallId, content: impl AsRef<[u8]>, error: bool) -> Result<&Status> {
        self.feed_from(self.author_of_result(call), content.as_ref(), |content| Event::result(call, content, error))
    }

    /// Lets a call run, with other arguments if they are given.
    pub fn approve(&mut self, call: CallId, arguments: Option<&str>) -> Result<&Status> {
        self.feed_with(arguments.map(str::as_bytes), |arguments| Event::approve(call, arguments))
    }

    /// Refuses a call.
    pub fn deny(&mut self, call: CallId, reason: Option<&str>) -> Result<&Status> {
        self.feed_with(reason.map(str::as_bytes), |reason| Event::deny(call, reason))
    }

    /// Says what became of an unknown call.
    ///
    /// While its first attempt is alive on this machine, a retry or a failure is refused as `still_running`.
    pub fn resolve(&mut self, call: CallId, resolution: &Resolution) -> Result<&Status> {
        let resolve = |outcome| Event::resolve(call, outcome);
        match resolution {
            Resolution::Done(text) => {
                self.feed_content(text.as_bytes(), |result| resolve(reseal_kernel::Resolution::Done(result)))
            }
            Resolution::Failed(text) => {
                self.feed_content(text.as_bytes(), |why| resolve(reseal_kernel::Resolution::Failed(why)))
            }
            Resolution::Retry => self.feed(resolve(reseal_kernel::Resolution::Retry), Vec::new()),
        }
    }

    /// Adds to a budget for the rest of the episode.
    pub fn grant(&mut self, limit: Limit, amount: u64) -> Result<&Status> {
        self.feed(Event::grant(limit, amount), Vec::new())
    }

    /// Adds to several budgets, or to none.
    pub fn grant_all(&mut self, grants: &[(Limit, u64)]) -> Result<&Status> {
        self.lock()?;
        let stage_all = |run: &mut Self| {
            grants.iter().try_for_each(|&(limit, amount)| run.stage(Event::grant(limit, amount), Vec::new()))
        };
        // Taking back the earlier grants would mean reloading, which makes a released write unknown. So a copy goes first.
        stage_all(&mut Self::restore(&self.host, self.head.clone(), None)?)?;
        let staged = stage_all(self);
        if let Err(error) = staged.and_then(|()| self.commit()) {
            return self.reload().and(Err(error));
        }
        Ok(&self.status)
    }

    /// Says that the provider found the request too long, so that the run asks for a summary.
    pub fn overflow(&mut self) -> Result<&Status> {
        self.feed(Event::Overflow, Vec::new())
    }

    /// Lets a run go on after a repeated failure.
    pub fn resume(&mut self) -> Result<&Status> {
        self.feed(Event::Resume, Vec::new())
    }

    /// Closes the open calls, cancels the children, and ends the episode.
    pub fn cancel(&mut self) -> Result<&Status> {
        if !self.lock()?.children.is_empty() {
            self.cancel_children()?;
            // An answer that was held for them stands now.
            if self.status.state == reseal_kernel::State::Finished {
                return Ok(&self.status);
            }
        }
        self.feed(Event::Cancel, Vec::new())
    }

    /// Gives the run a check's verdict on its final answer.
    pub fn check(&mut self, passed: bool, output: impl AsRef<[u8]>) -> Result<&Status> {
        self.feed_from(Author::Program, output.as_ref(), |output| Event::check(passed, output))
    }
}

/// What a person says became of an unknown call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resolution {
    /// It ran, with this result.
    Done(String),
    /// It failed, for this reason.
    Failed(String),
    /// It should run again, under the same key.
    Retry,
}
