//! What crosses Temporal's history: names, steps and roots, and never a run's text.

use reseal::{
    Command, Error, ErrorKind, Host, Resolution, Result, Run, Snapshot,
    kernel::{CallId, Cid, Limit, State},
};
use serde::{Deserialize, Serialize};

/// A signal to a run's workflow. It counts only while the run is at that step and root, so a redelivery changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) step: u64,
    pub(crate) root: Cid,
    /// With this, it does not count for another run that has taken the name.
    pub(crate) run_id: Option<String>,
    pub(crate) action: Action,
    /// The child run that it is for, which the fields above then describe.
    pub(crate) child: Option<String>,
    /// Release 1's client put an order's text in a run of one message, and named that run here. Such an order may still
    /// be waiting in a workflow.
    pub(crate) letter: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    /// Only drives the run, whose next step the sender has sealed already.
    Wake,
    Input,
    Approve(CallId),
    Deny(CallId),
    Done(CallId),
    Failed(CallId),
    Retry(CallId),
    Grant(Limit, u64),
    Resume,
    Cancel,
}

/// Where an activity left a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) step: u64,
    pub(crate) root: Cid,
    pub(crate) state: State,
    /// Whether the activity stopped although the run could have continued.
    #[serde(default)]
    pub(crate) is_paused: bool,
}

impl Report {
    pub(crate) fn needs_another_activity(&self) -> bool {
        // Release 1's histories have no `is_paused`, and paused only before a reply.
        self.is_paused || self.state == State::Model
    }
}

/// How an activity ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ending {
    /// The error is only its kind. The worker's log has the words, which may quote the run.
    pub(crate) outcome: Result<Report, String>,
    /// Whether the order was never judged, and so must be tried again.
    pub(crate) keeps_order: bool,
}

impl Order {
    /// An order for the step at which `run` stands.
    pub(crate) fn new(run: &Snapshot, action: Action) -> Result<Self> {
        let run_id = run.head().map(|head| head.id.clone());
        Ok(Self { step: run.checkpoint()?.step, root: run.root(), run_id, action, child: None, letter: None })
    }

    /// What to apply to `run`. An order that is stale, or that only wakes the run, gives nothing.
    pub(crate) fn command_for(&self, run: &Run, host: &Host) -> Result<Option<Command>> {
        let snapshot = run.snapshot();
        let is_same_run = self.run_id.as_ref().is_none_or(|id| snapshot.head().is_some_and(|head| head.id == *id));
        if !is_same_run || run.status().step != self.step || run.status().root != self.root {
            return Ok(None);
        }
        let text = self.text(host)?;
        let needed_text = || {
            text.clone().ok_or_else(|| {
                Error::new(ErrorKind::Request, "an order cannot carry text")
                    .with_hint("use the reseal-temporal command")
            })
        };
        let resolve = |call: CallId, resolution| Command::Resolve { call: Some(call.to_string()), resolution };
        Ok(Some(match self.action {
            Action::Wake => return Ok(None),
            Action::Input => Command::Input(needed_text()?.into()),
            Action::Approve(call) => Command::Approve { call: Some(call.to_string()), arguments: text },
            Action::Deny(call) => Command::Deny { call: Some(call.to_string()), reason: text },
            Action::Done(call) => resolve(call, Resolution::Done(needed_text()?)),
            Action::Failed(call) => resolve(call, Resolution::Failed(needed_text()?)),
            Action::Retry(call) => resolve(call, Resolution::Retry),
            Action::Grant(limit, amount) => Command::Grant(limit, amount),
            Action::Resume => Command::Continue(Vec::new()),
            Action::Cancel => Command::Cancel,
        }))
    }

    fn text(&self, host: &Host) -> Result<Option<String>> {
        let Some(letter) = &self.letter else { return Ok(None) };
        Ok(Some(host.snapshot(letter)?.entry()?.text.unwrap_or_default()))
    }

    /// Removes the order's letter. It checks that the run is one, since anyone who can signal can name any run.
    pub(crate) fn discard_letter(&self, host: &Host) {
        let Some(name) = self.letter.as_ref().filter(|name| name.starts_with("letter-")) else { return };
        let status = host.snapshot(name).and_then(|snapshot| snapshot.status());
        if status.is_ok_and(|status| status.state == State::Observed && status.step == 1) {
            // A letter that cannot be removed does no harm.
            _ = host.remove(name);
        }
    }
}
