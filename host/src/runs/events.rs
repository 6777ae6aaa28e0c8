//! One method for each event that a run takes.

use reseal_kernel::{Block, CallId, Event, Limit, Payload, State, Status};

use crate::{Attachment, Error, ErrorKind, Reply, Result, Run, secret::Author};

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

impl Run {
    /// Feeds the event that carries `content`.
    pub(super) fn feed_content(
        &mut self,
        author: Author,
        content: &[u8],
        event: impl FnOnce(Payload) -> Event,
    ) -> Result<&Status> {
        let (payload, block) = self.payload(content, author)?;
        self.feed(event(payload), vec![block])
    }

    /// The payload of a text that may be absent. Its block is added to `blocks`.
    pub(super) fn optional_payload(&self, text: Option<&str>, blocks: &mut Vec<Block>) -> Result<Option<Payload>> {
        let Some(text) = text else { return Ok(None) };
        let (payload, block) = self.payload(text.as_bytes(), Author::Speaker)?;
        blocks.push(block);
        Ok(Some(payload))
    }

    /// Starts an episode.
    pub fn input(&mut self, text: &str) -> Result<&Status> {
        self.input_with(text, &[])
    }

    /// Starts an episode with a message that has images or PDFs.
    pub fn input_with(&mut self, text: &str, files: &[Attachment]) -> Result<&Status> {
        let (event, blocks) = self.event_with_files(text.as_bytes(), Author::Speaker, files, Event::input)?;
        self.feed(event, blocks)
    }

    /// Gives the run its model's reply.
    pub fn reply(&mut self, reply: &Reply) -> Result<&Status> {
        if let Some(size) = reply.oversize {
            return self.feed(Event::oversize_reply(size, reply.usage), Vec::new());
        }
        let message = reseal_wire::json::minify(&reply.message)
            .map_err(|fault| Error::new(ErrorKind::Event, format!("the reply is {fault}")))?;
        reseal_guest_abi::openai::expect_calls_in_tool_calls(&message)?;
        let (message, block) = self.payload(message.as_bytes(), Author::Speaker)?;
        let mut blocks = vec![block];
        let original = self.optional_payload(reply.original.as_deref(), &mut blocks)?;
        let source = self.optional_payload(reply.source.as_deref(), &mut blocks)?;
        self.feed(Event::reply(message, reply.finish, reply.usage).with_original(original).with_source(source), blocks)
    }

    /// Gives a call its result, or says why it failed.
    pub fn result(&mut self, call: CallId, content: impl AsRef<[u8]>, error: bool) -> Result<&Status> {
        self.result_with(call, content, error, &[])
    }

    /// Gives a call a result that has images or PDFs.
    pub fn result_with(
        &mut self,
        call: CallId,
        content: impl AsRef<[u8]>,
        error: bool,
        files: &[Attachment],
    ) -> Result<&Status> {
        let author = self.author_of_result(call);
        let (event, blocks) =
            self.event_with_files(content.as_ref(), author, files, |content| Event::result(call, content, error))?;
        self.feed(event, blocks)
    }

    /// Lets a call run, with other arguments if they are given.
    pub fn approve(&mut self, call: CallId, arguments: Option<&str>) -> Result<&Status> {
        let mut blocks = Vec::new();
        let arguments = self.optional_payload(arguments, &mut blocks)?;
        self.feed(Event::approve(call, arguments), blocks)
    }

    /// Refuses a call.
    pub fn deny(&mut self, call: CallId, reason: Option<&str>) -> Result<&Status> {
        let mut blocks = Vec::new();
        let reason = self.optional_payload(reason, &mut blocks)?;
        self.feed(Event::deny(call, reason), blocks)
    }

    /// Says what became of an unknown call.
    ///
    /// While its first attempt is alive on this machine, a retry or a failure is refused as `still_running`.
    pub fn resolve(&mut self, call: CallId, resolution: &Resolution) -> Result<&Status> {
        use reseal_kernel::Resolution as Sealed;
        let (text, outcome): (_, fn(Payload) -> Sealed) = match resolution {
            Resolution::Done(result) => (result, Sealed::Done),
            Resolution::Failed(why) => (why, Sealed::Failed),
            Resolution::Retry => return self.feed(Event::resolve(call, Sealed::Retry), Vec::new()),
        };
        self.feed_content(Author::Speaker, text.as_bytes(), |payload| Event::resolve(call, outcome(payload)))
    }

    /// Adds to a budget for the rest of the episode.
    pub fn grant(&mut self, limit: Limit, amount: u64) -> Result<&Status> {
        self.feed(Event::grant(limit, amount), Vec::new())
    }

    /// Adds to several budgets, or to none.
    pub fn grant_all(&mut self, grants: &[(Limit, u64)]) -> Result<&Status> {
        self.lock()?;
        // Taking back the earlier grants would mean reloading, which makes a released write unknown. So a copy goes first.
        let mut trial = Self::restore(&self.host, self.head.clone(), None)?;
        trial.stage_grants(grants)?;
        if let Err(error) = self.stage_grants(grants).and_then(|()| self.commit()) {
            self.reload()?;
            return Err(error);
        }
        Ok(&self.status)
    }

    fn stage_grants(&mut self, grants: &[(Limit, u64)]) -> Result<()> {
        for &(limit, amount) in grants {
            self.stage(Event::grant(limit, amount), Vec::new())?;
        }
        Ok(())
    }

    /// Says that the provider found the request too long, so that the run asks for a summary.
    pub fn overflow(&mut self) -> Result<&Status> {
        self.feed(Event::Overflow, Vec::new())
    }

    /// Lets a run continue after a repeated failure.
    pub fn resume(&mut self) -> Result<&Status> {
        self.feed(Event::Resume, Vec::new())
    }

    /// Closes the open calls, cancels the children, and ends the episode.
    pub fn cancel(&mut self) -> Result<&Status> {
        self.lock()?;
        if let Some(write) = self.head.notes.unclaimed {
            return Err(Error::new(
                ErrorKind::OutOfTurn,
                format!("call {write} is released, and has not been started"),
            )
            .with_hint("let it run, or resolve it as failed, and then cancel"));
        }
        if !self.status.children.is_empty() {
            self.cancel_children()?;
            // An answer that was waiting for the children has now ended the episode.
            if self.status.state == State::Finished {
                return Ok(&self.status);
            }
        }
        self.feed(Event::Cancel, Vec::new())
    }

    /// Gives the run a check's verdict on its final answer.
    pub fn check(&mut self, passed: bool, output: impl AsRef<[u8]>) -> Result<&Status> {
        self.feed_content(Author::Program, output.as_ref(), |output| Event::check(passed, output))
    }
}
