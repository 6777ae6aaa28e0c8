//! Makes a run of someone else's conversation.

use reseal_kernel::{Event, Spec};

use crate::{Conversation, Host, Result, Run, RunNotes, Stamp, json::Raw, record::conversation::role_of};

/// The definition of someone else's conversation, whose JSON with no messages is `envelope`.
pub(crate) fn observed_agent(envelope: &str) -> Stamp {
    let mut spec = Spec::default();
    (spec.observed, spec.planes) = (Some(envelope.into()), Vec::new());
    spec.into()
}

impl Host {
    /// Seals each message of a conversation as an observed event, and stores all of them or none.
    pub fn import_conversation(&self, conversation: &Conversation, name: &str) -> Result<Run> {
        let agent = observed_agent(&conversation.envelope.to_string());
        let mut run = Run::stage_start(self, name, &agent, RunNotes::default())?;
        for text in &conversation.messages {
            let role = role_of(Raw::parse(text));
            run.stage_with(text.as_bytes(), |message| Event::observed(role, message, None))?;
        }
        run.commit()?;
        Ok(run)
    }
}
