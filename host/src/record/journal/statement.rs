//! The text that a signed decision covers.
//!
//! It has the run's id and the root at which the call waited, so a signature fits no fork and no other call. All of it is
//! known before the decision is sealed, so it can be signed elsewhere.

use reseal_kernel::{Call, Cid, Event, Payload, Resolution};

use crate::{Error, ErrorKind, Result, Snapshot, Source};

/// Whether an event is one that can be signed.
pub(crate) fn is_decision(event: &Event) -> bool {
    matches!(event, Event::Approve { .. } | Event::Deny { .. } | Event::Resolve { .. })
}

/// Where a decision is taken.
pub(crate) struct DecisionPoint<'a> {
    pub(crate) run_id: &'a str,
    pub(crate) root: Cid,
    /// The calls that are open at that root.
    pub(crate) calls: &'a [Call],
}

impl DecisionPoint<'_> {
    /// `None` if the event is no decision on an open call. `source` has the event's payloads.
    pub(crate) fn statement(&self, event: &Event, source: &dyn Source) -> Result<Option<String>> {
        let Some(call) = self.calls.iter().find(|call| Some(call.id) == event.call()) else { return Ok(None) };
        let text = |payload: Payload| source.text(payload)?.ok_or_else(|| source.absence(payload.cid()));
        let (decision, edited, result) = match *event {
            Event::Approve { arguments, .. } => ("approve", arguments, None),
            Event::Deny { .. } => ("deny", None, None),
            Event::Resolve { outcome: Resolution::Retry, .. } => ("retry", None, None),
            Event::Resolve { outcome: Resolution::Done(result), .. } => ("done", None, Some(result)),
            Event::Resolve { outcome: Resolution::Failed(why), .. } => ("failed", None, Some(why)),
            _ => return Ok(None),
        };
        let arguments = edited.map_or_else(|| Ok(call.arguments.clone()), text)?;
        let (Self { run_id, root, .. }, Call { id, name, .. }) = (self, call);
        let mut statement = format!(
            "reseal decision\nrun {run_id}\nroot {root}\ncall {id}\ndecision {decision}\ntool {name}\narguments {arguments}\n"
        );
        if let Some(result) = result {
            statement += &format!("result {}\n", text(result)?);
        }
        Ok(Some(statement))
    }
}

impl Snapshot {
    /// The statement of the decision at this step. `None` if it is no decision, or if what it covers is no longer held.
    pub(super) fn statement_of_decision(&self, run_id: &str) -> Result<Option<String>> {
        let checkpoint = self.checkpoint()?;
        let Some(root) = self.source().held_parent(self.root, &self.source().position(self.root)?)? else {
            return Ok(None);
        };
        let statement = self.at_root(root).status().and_then(|status| {
            DecisionPoint { run_id, root, calls: &status.calls }.statement(&checkpoint.event, self.source())
        });
        statement.or_else(|error: Error| if error.has_kind(ErrorKind::Erased) { Ok(None) } else { Err(error) })
    }
}
