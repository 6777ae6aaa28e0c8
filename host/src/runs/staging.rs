//! How an event becomes a durable step.
//!
//! 1. **Stage.** The guest applies the event and seals a checkpoint. The new blocks are held in memory.
//! 2. **Commit.** The store takes the blocks and an entry for the journal, and moves the head, in one synced transaction.
//! 3. Only then does the caller see the new status, and so start any call that the step released.
//!
//! Several events may be staged before one commit, which stores all of them or none.

use std::{sync::Arc, time::SystemTime};

use reseal_kernel::{Attached, Block, Event, Limit, Payload, Status};

use super::writes::show_as_ready;
use crate::{
    Attachment, Error, ErrorKind, Extras, Input, Result, Run, Source, Stamp, secret::Author, store::overlay::Staged,
};

impl Run {
    /// Makes the payload for something from outside. All of that passes here, so this is where the key is blanked.
    pub(crate) fn payload(&self, content: &[u8], author: Author) -> Result<(Payload, Block)> {
        let content = self.host.model_key.blanked_from(content, author);
        let salt = self.spec.erasable.then(crate::random).transpose()?;
        Ok(Payload::new(&content, salt))
    }

    /// Makes the event that carries `content` and `files`, and the blocks that it links.
    pub(super) fn event_with_files(
        &mut self,
        content: &[u8],
        author: Author,
        files: &[Attachment],
        event: impl FnOnce(Payload) -> Event,
    ) -> Result<(Event, Vec<Block>)> {
        if !files.is_empty() && !self.kernel.supports_files()? {
            return Err(Error::new(ErrorKind::Event, "this run's guest is too old to take attachments")
                .with_hint("build the guest again, or send text alone"));
        }
        let mut blocks = Vec::new();
        let mut put = |content: &[u8], author: Author| {
            let (payload, block) = self.payload(content, author)?;
            blocks.push(block);
            Ok::<_, Error>(payload)
        };
        let event = event(put(content, author)?);
        let mut attached = Vec::new();
        for file in files {
            // Blanking would corrupt a file, so that is done only for a real key, and not for a placeholder.
            let data = put(file.bytes(), Author::Speaker)?;
            let name = file.name().map(|name| put(name.as_bytes(), author)).transpose()?;
            attached.push(Attached::new(data, file.media_type(), name));
        }
        Ok((event.with_attachments(attached), blocks))
    }

    /// The block that the kernel must read to apply `event`. It judges an oversize payload by its size alone.
    fn block_read_by(&self, event: &Event, payloads: &[Block]) -> Option<Block> {
        let bytes_max = self.spec.limits.allowed(Limit::ReplyBytes);
        let payload = event.reads().filter(|payload| payload.content_bytes() <= bytes_max)?;
        payloads.iter().find(|block| block.cid() == payload.cid()).cloned()
    }

    /// Seals an event without storing it. `payloads` are the blocks that it links.
    pub(crate) fn stage(&mut self, mut event: Event, payloads: Vec<Block>) -> Result<()> {
        let addition = self.addition_for(&event, &payloads)?;
        // The kernel does this too, but the guest of the first release would refuse the counts that it drops.
        event.seal_usage_under(self.spec.price);
        let write_before = self.ready_write();

        // The block is staged only while the guest runs, so that a refused event leaves nothing behind.
        let read = self.block_read_by(&event, &payloads);
        let staged_count = self.staged.blocks.len();
        self.staged.add(read.clone());
        let fed = self.kernel.feed((self.head.root, self.status.step), event, read.clone(), &self.staged);
        self.staged.blocks.truncate(staged_count);
        let mut step = match fed {
            Ok(step) => step,
            Err(error) => {
                // A refusal changed nothing, but a trap may have left the guest anywhere.
                self.in_doubt |= matches!(error.typed_kind(), ErrorKind::Guest | ErrorKind::Exhausted);
                return Err(error);
            }
        };

        self.in_doubt = true;
        step.complete(payloads, Some(&self.head_block), &self.staged)?;
        self.staged.add(step.blocks);
        if step.checkpoint.definition != self.status.definition {
            self.spec = Arc::new(self.kernel.spec(step.checkpoint.definition, &self.staged)?);
        }
        let mut status = self.kernel.status(&self.head.id, &self.staged)?;
        self.forget_write_settled_by(&step.checkpoint.event);
        show_as_ready(&mut status, self.inherited_write);
        self.head_block = <dyn Source>::require(&self.staged, step.root)?;
        self.head_checkpoint = step.checkpoint;
        self.last_read = read.or(self.last_read.take());
        self.head.root = step.root;
        let replaced = std::mem::replace(&mut self.status, status);
        self.committed_status.get_or_insert(replaced);
        self.journal_writer.add(addition);
        if self.leaves_writes_unclaimed
            && let Some(write) = self.ready_write()
            && Some(write) != write_before
        {
            self.head.notes.unclaimed = Some(write);
        }
        self.in_doubt = false;
        Ok(())
    }

    /// Stages the event that carries `content`, which a person or a model wrote.
    pub(crate) fn stage_with(&mut self, content: &[u8], event: impl FnOnce(Payload) -> Event) -> Result<()> {
        let (payload, block) = self.payload(content, Author::Speaker)?;
        self.stage(event(payload), vec![block])
    }

    pub(crate) fn stage_input(&mut self, Input { text, attachments }: &Input) -> Result<()> {
        let (event, blocks) = self.event_with_files(text.as_bytes(), Author::Speaker, attachments, Event::input)?;
        self.stage_with_files(event, blocks)
    }

    /// In a copy of a run, gives up the writes and the children that belong to the original.
    pub(crate) fn stage_adoption(&mut self) -> Result<()> {
        if self.status.needs_adoption { self.stage(Event::Adopt, Vec::new()) } else { Ok(()) }
    }

    pub(crate) fn stage_amendment(&mut self, agent: &Stamp) -> Result<()> {
        let (definition, blocks, _) = self.kernel.define(&agent.spec)?;
        self.staged.add(agent.modules.iter().cloned().chain(blocks));
        self.stage(Event::amend(definition), Vec::new())
    }

    /// Stores all that is staged, and moves the head.
    pub(crate) fn commit(&mut self) -> Result<()> {
        self.commit_after(&mut std::iter::empty(), &Extras::default())
    }

    /// The same, with the `earlier` blocks of a copied chain.
    pub(crate) fn commit_after(
        &mut self,
        earlier: &mut dyn Iterator<Item = Result<Block>>,
        extras: &Extras,
    ) -> Result<()> {
        self.in_doubt = true;
        self.stage_entry_for_steps()?;
        self.head.notes.state = Some(self.status.state);
        let staged = std::mem::replace(&mut self.staged, Staged::over(self.host.store.clone()));
        if self.is_stored {
            self.head.generation += 1;
        } else if self.lock.is_none() {
            self.lock_new_name()?;
        }
        self.head.notes.updated = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        let mut blocks = earlier.chain(staged.blocks.into_values().map(Ok));
        // A commit that fails may still have been stored. It counts as lost: nothing that it released may be started.
        self.host.store.commit(&self.head, &mut blocks, extras)?;
        tracing::debug!(run = self.head.name, step = self.status.step, root = %self.head.root, "committed");
        self.is_stored = true;
        self.committed_status = None;
        self.in_doubt = false;
        Ok(())
    }

    fn lock_new_name(&mut self) -> Result<()> {
        match self.host.store.lock(&self.head.name) {
            Ok(lock) => self.lock = Some(lock),
            // The commit will say that the name is taken, which helps more than that its run is busy.
            Err(_) if matches!(self.host.store.head(&self.head.name), Ok(Some(_))) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Seals and stores any event. `payloads` are the blocks that it links.
    pub fn feed(&mut self, event: Event, payloads: Vec<Block>) -> Result<&Status> {
        self.lock()?;
        let settled_key = self.check_no_attempt_is_running(&event)?;
        self.feed_from_executor(event, payloads)?;
        if let Some(key) = settled_key {
            self.host.site().markers().forget(&key);
        }
        Ok(&self.status)
    }

    /// The same, for the holder of the lock that runs the calls itself. It need not wait for its own attempt to end.
    pub(crate) fn feed_from_executor(&mut self, event: Event, payloads: Vec<Block>) -> Result<()> {
        self.stage_and_commit(|run| run.stage_with_files(event, payloads))
    }

    /// Continues the run, which must be locked, under another definition.
    pub(crate) fn amend(&mut self, agent: &Stamp) -> Result<()> {
        self.stage_and_commit(|run| run.stage_amendment(agent))
    }

    /// Whether `agent` is the definition in force.
    pub(crate) fn is_stamped_with(&mut self, agent: &Stamp) -> Result<bool> {
        let (definition, _, _) = self.kernel.define(&agent.spec)?;
        Ok(definition == self.status.definition)
    }

    fn stage_and_commit(&mut self, stage: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let Err(error) = stage(self).and_then(|()| self.commit()) {
            // If the store cannot be read either, the next call tries again.
            if self.in_doubt
                && self.reload().is_err()
                && let Some(status) = self.committed_status.take()
            {
                self.status = status;
            }
            return Err(error);
        }
        Ok(())
    }
}
