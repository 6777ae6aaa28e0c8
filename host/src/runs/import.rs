//! Makes a run from someone else's conversation.

use reseal_kernel::{Event, Spec};
use reseal_wire::message::MessageView;

use crate::{Conversation, Host, Result, Run, RunNotes, Stamp};

/// The definition of someone else's conversation. `envelope` is the conversation's JSON without its messages.
pub(crate) fn observed_agent(envelope: &str) -> Stamp {
    let mut spec = Spec::default();
    spec.observed = Some(envelope.into());
    spec.planes = Vec::new();
    spec.into()
}

impl Host {
    /// Seals each message of a conversation as an observed event, and stores all of them or none.
    pub fn import_conversation(&self, conversation: &Conversation, name: &str) -> Result<Run> {
        let agent = observed_agent(&conversation.envelope.to_string());
        let mut run = Run::stage_start(self, name, &agent, RunNotes::default())?;
        for text in &conversation.messages {
            let role = MessageView::parse(text).role();
            run.stage_with(text.as_bytes(), |message| Event::observed(role, message, None))?;
        }
        run.commit()?;
        Ok(run)
    }
}
