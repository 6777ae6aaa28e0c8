//! Seals the steps that a [`Driver`](crate::Driver) asks for, and tells an observer of them.

use reseal_kernel::{Call, CallId, Checkpoint, Effect, Event, Status};

use crate::{
    Attachment, Decision, ErrorKind, LogEntry, Observer, Outcome, Progress, Result, Run, Step,
    record::journal::Incident, sandbox, secret::Author, tools::OUTPUT_HEADING,
};

/// Enough for a receipt, and little enough to read in a terminal.
const UNSTORED_BYTES_SHOWN: usize = 4096;

impl Run {
    /// Makes a driver's step durable, and tells `observer` what came of it.
    pub fn seal(&mut self, step: Step, observer: &mut dyn Observer) -> Result<&Status> {
        match step {
            Step::Reply(reply) => {
                if self.host.model_key.is_in(reply.message.as_bytes(), Author::Speaker) {
                    let notice = "the model wrote its key, so its text and calls have [key] there";
                    observer.progress(Progress::Notice(notice));
                }
                self.reply(&reply)?;
                self.report_step(observer);
            }
            Step::Overflow(error) => {
                // The kernel refuses if it cannot make the request shorter. The provider's error then stands.
                self.overflow().map_err(|refusal| error.with_note(refusal))?;
                self.report_step(observer);
            }
            Step::Outcome(call, outcome) => {
                let sealed = self.seal_outcome(&call, outcome, observer);
                // Whatever went wrong, a write that has been started must not be offered again.
                if self.ready_write() == Some(call.id) {
                    self.in_doubt = true;
                }
                sealed?;
            }
            Step::Verdict(passed, output) => observer.progress(Progress::Sealed(self.check(passed, output)?)),
            Step::Decision(call, decision) => self.seal_decision(call, decision, observer)?,
            Step::Unstarted(call) => self.leave_unclaimed(call)?,
        }
        Ok(&self.status)
    }

    fn seal_decision(&mut self, call: CallId, decision: Decision, observer: &mut dyn Observer) -> Result<()> {
        let sealed = match decision {
            Decision::Approve(arguments) => self.approve(call, arguments.as_deref()),
            Decision::Deny(reason) => self.deny(call, reason.as_deref()),
        };
        match sealed {
            Ok(status) => observer.progress(Progress::Sealed(status)),
            // The person mistyped the new arguments, and is asked again.
            Err(error) if error.has_kind(ErrorKind::Arguments) => {
                observer.progress(Progress::Notice(&error.to_string()));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn seal_outcome(&mut self, call: &Call, outcome: Outcome, observer: &mut dyn Observer) -> Result<()> {
        if let Outcome::Done(content) | Outcome::Failed(content) = &outcome {
            for notice in sandbox::notices_for(call.id, content) {
                observer.progress(Progress::Notice(&notice));
            }
        }
        match outcome {
            Outcome::Done(content) => self.store_result(call, &content, false, &[])?,
            Outcome::Failed(content) => self.store_result(call, &content, true, &[])?,
            Outcome::WithFiles { mut content, mut attachments, is_error } => {
                if !self.kernel.supports_files()? {
                    observer
                        .progress(Progress::Notice("warning: this run's guest is too old to take a result's files"));
                    for file in attachments.drain(..) {
                        content.extend(format!("\n[{} content is not shown]", file.media_type()).as_bytes());
                    }
                }
                self.store_result(call, &content, is_error, &attachments)?;
            }
            Outcome::Oversize(size) => _ = self.feed(Event::oversize_result(call.id, size), Vec::new())?,
            Outcome::Exhausted => _ = self.feed(Event::exhausted(call.id), Vec::new())?,
            Outcome::Lost(why) if call.effect == Effect::Write => {
                let why = self.host.model_key.blanked_from_text(&why, Author::Program);
                let report = self.host.site().markers().keep_report(&call.key, &why);
                observer.progress(Progress::Notice(&format!("call {} to {}: {report}", call.id, call.name)));
                // What the tool had printed stays with the report, which is deleted once the call is resolved.
                let reason = why.split(OUTPUT_HEADING).next().unwrap_or_default();
                self.try_to_note(&format!("call {} to {}: {reason}", call.id, call.name), Incident::Failure);
                // Nothing is sealed. The restored run shows the write as unknown, just as after a crash.
                return self.reload();
            }
            Outcome::Lost(why) => self.store_result(call, why.as_bytes(), true, &[])?,
        }
        self.report_step(observer);
        Ok(())
    }

    fn store_result(&mut self, call: &Call, content: &[u8], is_error: bool, files: &[Attachment]) -> Result<()> {
        let Err(error) = self.result_with(call.id, content, is_error, files) else { return Ok(()) };
        if call.effect != Effect::Write {
            return Err(error);
        }
        // A connection can break between a commit and its acknowledgement. The run is now where the store has it.
        let is_open = self.status.calls.iter().any(|open| open.id == call.id);
        let is_this_result = |head: &Checkpoint| matches!(head.event, Event::Result { call: id, .. } if id == call.id);
        if !is_open && is_this_result(self.checkpoint()) {
            return Ok(());
        }
        let content = self.host.model_key.blanked_from(content, Author::Program);
        Err(error.with_note(unstored_result(call, &content)))
    }

    /// Tells the observer of the step that was just sealed, and of what went wrong in it.
    fn report_step(&self, observer: &mut dyn Observer) {
        let Checkpoint { event, emitted, .. } = self.checkpoint();
        let has_fault =
            matches!(event, Event::Result { error: true, .. }) || emitted.iter().any(|note| note.code.is_error());
        if has_fault {
            // This only affects diagnostics, so a store that cannot be read must not stop a released call.
            for (call, why) in self.snapshot().entry().iter().flat_map(LogEntry::faults) {
                observer.progress(Progress::Failed(call, why));
            }
        }
        observer.progress(Progress::Sealed(&self.status));
    }
}

/// What a person will need, to resolve a write whose result could not be stored.
fn unstored_result(call: &Call, content: &[u8]) -> String {
    let (shown, rest) = content.split_at(content.len().min(UNSTORED_BYTES_SHOWN));
    let shown = String::from_utf8_lossy(shown);
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more bytes", rest.len()) };
    format!(
        "Call {} ran, and its result is not stored. You will need it for `reseal resolve`: {shown:?}{more}",
        call.id
    )
}
