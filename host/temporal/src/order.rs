//! What crosses Temporal's history: names, steps and roots, and never a run's text.

use reseal::{
    Conversation, Error, Host, Resolution, Result, Run,
    kernel::{CallId, Cid, Limit, State},
};
use serde::{Deserialize, Serialize};

/// An input or a decision. It counts only while its run is at that step and root, so a redelivery changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) step: u64,
    pub(crate) root: Cid,
    /// With this, it does not count for another run that has taken the name.
    pub(crate) run_id: Option<String>,
    pub(crate) action: Action,
    /// The child run that it is for, which the fields above then describe.
    pub(crate) child: Option<String>,
    /// The run that holds its text until it is carried out.
    pub(crate) letter: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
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
}

/// How an activity ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ending {
    /// The error is only its kind. The worker's log has the words, which may quote the run.
    pub(crate) outcome: Result<Report, String>,
    /// Whether the order was never judged, and so must be tried again.
    pub(crate) keeps_order: bool,
}

/// Keeps `text` in the store, as a run of one message, which no clean-up takes.
pub(crate) fn post_letter(host: &Host, run: &str, text: &str) -> Result<String> {
    let letter = Conversation::parse(&serde_json::json!([{"role": "user", "content": text}]).to_string())?;
    Ok(host.import_conversation(&letter, &host.fresh_name(&format!("letter-{run}"))?)?.name().into())
}

impl Order {
    fn text(&self, host: &Host) -> Result<Option<String>> {
        self.letter.as_ref().map(|letter| Ok(host.snapshot(letter)?.entry()?.text.unwrap_or_default())).transpose()
    }

    pub(crate) fn carry_out(&self, host: &Host, run: &mut Run) -> Result<()> {
        let is_other = self.run_id.as_ref().is_some_and(|id| run.snapshot().head().is_none_or(|head| head.id != *id));
        if is_other || (run.status().step, run.status().root) != (self.step, self.root) {
            return Ok(());
        }
        let text = self.text(host)?;
        let needed = || text.clone().ok_or_else(|| Error::new("request", "the order has no letter; send it with one"));
        match self.action {
            Action::Input => run.input(&needed()?),
            Action::Approve(call) => run.approve(call, text.as_deref()),
            Action::Deny(call) => run.deny(call, text.as_deref()),
            Action::Done(call) => run.resolve(call, &Resolution::Done(needed()?)),
            Action::Failed(call) => run.resolve(call, &Resolution::Failed(needed()?)),
            Action::Retry(call) => run.resolve(call, &Resolution::Retry),
            Action::Grant(limit, amount) => run.grant(limit, amount),
            Action::Resume if run.status().halt.is_some_and(|halt| halt.limit().is_none()) => run.resume(),
            Action::Resume => return Ok(()),
            Action::Cancel => run.cancel(),
        }
        .map(drop)
    }

    /// A letter that cannot be removed is only litter. Nothing but a letter is, whatever the order names.
    pub(crate) fn discard_letter(&self, host: &Host) {
        let is_letter = |name: &&String| {
            name.starts_with("letter-")
                && host
                    .snapshot(name)
                    .and_then(|it| it.status())
                    .is_ok_and(|it| (it.state, it.step) == (State::Observed, 1))
        };
        _ = self.letter.as_ref().filter(is_letter).map(|letter| host.remove(letter));
    }
}
