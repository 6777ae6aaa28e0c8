//! Checks the kernel's promises after each event.
//!
//! The auditor keeps its own record of a run, from the events and the statuses alone. It calls none of the kernel's
//! rules, so that a bug in one of them cannot hide itself. It also notes which limits were seen to stop something.

use std::collections::{BTreeMap, BTreeSet};

use reseal_kernel::{
    Call, CallId, CallState, Checkpoint, Code, Effect, Entry, Event, Halt, Limit, Mode, Part, Payload, Phase, Plan,
    Resolution, Spec, Status, Usage,
};
use reseal_wire::message::MessageView;
use serde_json::Value;

use super::{
    Promise, Violation,
    ledger::Ledger,
    memory::check_patches,
    moves::{WrittenCall, is_phantom},
};
use crate::{Error, ErrorKind};

/// One event, and what the kernel made of it.
pub(super) struct Transition<'a> {
    pub(super) before: &'a Status,
    pub(super) after: &'a Status,
    pub(super) event: &'a Event,
    /// The step that the event claimed to answer.
    pub(super) step: u64,
    /// The new checkpoint, or the refusal.
    pub(super) sealed: Result<&'a Checkpoint, &'a Error>,
    /// The memory afterwards, as JSON text.
    pub(super) memory: &'a str,
    /// Reads a payload as text.
    pub(super) read: &'a dyn Fn(Payload) -> String,
}

impl Transition<'_> {
    /// The call with this id, if it was open before the event.
    fn open_call(&self, id: CallId) -> Option<&Call> {
        self.before.calls.iter().find(|call| call.id == id)
    }
}

pub(super) struct Auditor<'a> {
    spec: &'a Spec,
    ledger: Ledger<'a>,
    /// The calls in the latest reply.
    reply_calls: Vec<WrittenCall>,
    /// Whether the latest reply has been corrected. A reply counts once, however many faults it has.
    is_reply_corrected: bool,
    /// The arguments with which each call was approved.
    approved: BTreeMap<CallId, String>,
    /// The calls that the host has been told to run.
    released: BTreeSet<CallId>,
    memory: String,
    limits_reached: BTreeSet<Limit>,
}

pub(super) type Checked = Result<(), Violation>;

pub(super) fn broken(promise: Promise, message: impl std::fmt::Display) -> Checked {
    Err(Violation::new(promise, message))
}

fn nesting_depth(value: &Value) -> u64 {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting_depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(nesting_depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl<'a> Auditor<'a> {
    pub(super) fn new(spec: &'a Spec, memory: String) -> Self {
        Self {
            spec,
            ledger: Ledger::new(spec),
            reply_calls: Vec::new(),
            is_reply_corrected: false,
            approved: BTreeMap::new(),
            released: BTreeSet::new(),
            memory,
            limits_reached: BTreeSet::new(),
        }
    }

    pub(super) fn limits_reached(&self) -> &BTreeSet<Limit> {
        &self.limits_reached
    }

    pub(super) fn check(&mut self, transition: &Transition<'_>) -> Checked {
        let checkpoint = match transition.sealed {
            Ok(checkpoint) => checkpoint,
            Err(refusal) => return self.check_refusal(refusal, transition),
        };
        if transition.step != transition.before.step {
            return broken(Promise::Refusal, "an event for an earlier step was sealed");
        }
        self.check_event(&checkpoint.event, transition)?;
        let patches = self.check_notes(checkpoint, transition)?;
        self.check_children(checkpoint, transition)?;
        self.check_memory(&patches, transition.memory)?;
        self.check_ready_calls(transition.after)?;
        self.check_halt(transition.after)
    }

    /// Notes the limit that a refusal or a correction names, if it names one.
    fn note_limit_in(&mut self, text: &str) {
        let named = Limit::ALL.iter().filter(|limit| text.starts_with(&format!("{limit} allows")));
        self.limits_reached.extend(named);
    }

    fn check_refusal(&mut self, refusal: &Error, transition: &Transition<'_>) -> Checked {
        self.note_limit_in(&refusal.to_string());
        if let Event::Input { text, .. } = transition.event
            && u128::from(text.content_bytes()) <= self.ledger.allowed(Limit::InputBytes)
            && refusal.has_kind(ErrorKind::OverLimit)
        {
            return broken(Promise::Limit, format!("an input within its limit was refused: {refusal}"));
        }
        if transition.before != transition.after || self.memory != transition.memory {
            return broken(Promise::Refusal, format!("the run changed, although: {refusal}"));
        }
        Ok(())
    }

    /// Checks and records the event as it was sealed, which may differ from the one that was fed.
    fn check_event(&mut self, event: &Event, transition: &Transition<'_>) -> Checked {
        if event.call().is_some() || matches!(event, Event::Check { .. }) {
            self.ledger.start_activation();
        }
        match *event {
            Event::Input { text, .. } => {
                self.ledger.start_episode();
                self.ledger.check_within(Limit::InputBytes, text.content_bytes())?;
            }
            Event::Reply { message, usage, .. } => {
                self.start_reply(usage)?;
                let json = (transition.read)(message);
                for call in MessageView::parse(&json).calls() {
                    self.reply_calls.push(WrittenCall { name: call.name(), arguments: call.arguments() });
                }
                self.ledger.check_within(Limit::ReplyBytes, message.content_bytes())?;
            }
            Event::OversizeReply { usage, .. } => self.start_reply(usage)?,
            Event::Result { call, content, .. } => self.check_result(call, content, transition)?,
            Event::Approve { call, arguments, .. } => {
                let Some(waiting) = transition.open_call(call).filter(|open| open.state == CallState::Approval) else {
                    return broken(Promise::Approval, "an approval that nothing waited for was sealed");
                };
                let arguments = match arguments {
                    Some(edited) => (transition.read)(edited),
                    None => waiting.arguments.clone(),
                };
                self.approved.insert(call, arguments);
            }
            Event::Resolve { call, outcome: Resolution::Retry, .. } => {
                self.released.remove(&call);
            }
            Event::Grant { limit, amount, .. } => self.ledger.grant(limit, amount),
            Event::Check { passed: false, .. } => self.ledger.add(Limit::FailedChecks, 1),
            // The harness plays each child as one reply, which the parent pays for.
            Event::Child { .. } => self.ledger.spend_one(Limit::ModelCallsPerEpisode)?,
            _ => {}
        }
        Ok(())
    }

    /// Charges for a reply, and forgets the previous one.
    fn start_reply(&mut self, usage: Option<Usage>) -> Checked {
        self.ledger.check_not_overspent()?;
        self.ledger.spend_one(Limit::ModelCallsPerEpisode)?;
        self.ledger.spend_one(Limit::ModelCallsPerActivation)?;
        if let Some(usage) = usage {
            self.ledger.add_usage(usage);
        }
        self.is_reply_corrected = false;
        self.reply_calls.clear();
        Ok(())
    }

    fn check_result(&self, id: CallId, content: Payload, transition: &Transition<'_>) -> Checked {
        let open_call = transition.open_call(id);
        let was_unknown = open_call.is_some_and(|call| call.state == CallState::Unknown);
        if !self.released.contains(&id) && !was_unknown {
            return broken(Promise::Approval, "a call took a result unreleased");
        }
        if open_call.is_none() {
            return broken(Promise::Refusal, "a call took a second result");
        }
        self.ledger.check_within(Limit::ResultBytes, content.content_bytes())
    }

    /// Checks a call that runs. Both its reply and its arguments must be within their limits.
    fn check_running_call(&self, arguments: &str) -> Checked {
        self.ledger.check_within(Limit::CallsPerReply, self.reply_calls.len() as u64)?;
        let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
        match serde_json::from_str::<Value>(arguments) {
            Ok(value) => self.ledger.check_within(Limit::JsonDepth, nesting_depth(&value)),
            // serde_json stops one level short of the deepest nesting that an agent can allow.
            Err(cause) if cause.to_string().contains("recursion") => Ok(()),
            Err(cause) => broken(Promise::Limit, format!("a call ran with broken arguments: {cause}")),
        }
    }

    /// Checks the local results, nudges and corrections of a step, and returns the memory patches that it applied.
    fn check_notes(&mut self, checkpoint: &Checkpoint, transition: &Transition<'_>) -> Result<Vec<String>, Violation> {
        let mut patches = Vec::new();
        for note in &checkpoint.emitted {
            if let Some(body) = note.body {
                self.note_limit_in(&(transition.read)(body));
            }
            let call = note.call.and_then(|index| self.reply_calls.get(index as usize)).cloned().unwrap_or_default();
            if matches!(note.code, Code::LocalResult | Code::LocalError | Code::ToolsFound | Code::BadPatch) {
                self.ledger.spend_one(Limit::LocalCallsPerActivation)?;
                self.check_running_call(&call.arguments)?;
            }
            match note.code {
                Code::LocalResult if call.name == "memory_patch" => patches.push(call.arguments),
                Code::OpenTasks | Code::LiveChildren => self.check_nudge()?,
                code if code.is_correction() && !self.is_reply_corrected => {
                    self.is_reply_corrected = true;
                    self.ledger.add(Limit::Corrections, 1);
                }
                _ => {}
            }
        }
        Ok(patches)
    }

    fn check_nudge(&mut self) -> Checked {
        self.ledger.add(Limit::Nudges, 1);
        let nudges = self.ledger.used(Limit::Nudges);
        // The limit applies to tasks and to children separately, so the total may be twice as high.
        self.ledger.check_within(Limit::Nudges, nudges.div_ceil(2))?;
        if nudges >= self.ledger.allowed(Limit::Nudges) {
            self.limits_reached.insert(Limit::Nudges);
        }
        Ok(())
    }

    fn check_children(&mut self, checkpoint: &Checkpoint, transition: &Transition<'_>) -> Checked {
        for child in &transition.after.children {
            let (id, _) = *child;
            // A child that the event refers to existed before, even if its entry has changed.
            let is_new = !transition.before.children.contains(child) && checkpoint.event.call() != Some(id);
            if is_new {
                self.ledger.spend_one(Limit::Children)?;
            }
        }
        if checkpoint.phase == Phase::Finished && !checkpoint.children.is_empty() {
            return broken(Promise::Limit, "a run finished before its children");
        }
        Ok(())
    }

    fn check_memory(&mut self, patches: &[String], memory: &str) -> Checked {
        let before = std::mem::replace(&mut self.memory, memory.into());
        // Empty memory fits any limit, even one below the two bytes of its JSON.
        let bytes = if memory == "{}" { 0 } else { memory.len() as u64 };
        self.ledger.check_within(Limit::MemoryBytes, bytes)?;
        check_patches(self.spec, &before, patches, memory)
    }

    fn check_ready_calls(&mut self, status: &Status) -> Checked {
        let ready: Vec<&Call> = status.calls.iter().filter(|call| call.state == CallState::Ready).collect();
        if ready.len() > 1 && ready.iter().any(|call| call.effect != Effect::Read) {
            return broken(Promise::Approval, "a write is ready beside another call");
        }
        for call in ready {
            let is_newly_released = self.released.insert(call.id);
            if is_newly_released {
                self.check_release(call)?;
            }
        }
        Ok(())
    }

    fn check_release(&mut self, call: &Call) -> Checked {
        let Some(tool) = self.spec.tools.iter().find(|tool| tool.name == call.name) else {
            return broken(Promise::Approval, "an unknown tool was released");
        };
        let is_read = tool.effect == Effect::Read;
        let needs_approval = tool.ask || (!is_read && self.spec.mode != Mode::Auto);
        // In chat mode, not even an approval lets a write run.
        let can_be_approved = is_read || self.spec.mode != Mode::Chat;
        let is_approved = can_be_approved && self.approved.get(&call.id) == Some(&call.arguments);
        if needs_approval && !is_approved {
            let message = format!("call {} to {} was released without its approval", call.id, call.name);
            return broken(Promise::Approval, message);
        }
        self.check_running_call(&call.arguments)?;
        self.ledger.check_not_overspent()?;
        self.ledger.spend_one(Limit::ExternalCallsPerEpisode)
    }

    /// A budget may halt a run only if it is exceeded, and only at the amount that the ledger allows.
    fn check_halt(&mut self, status: &Status) -> Checked {
        let Some(Halt::Budget { limit, allowed, found }) = status.halt else { return Ok(()) };
        self.limits_reached.insert(limit);
        if found <= allowed || u128::from(allowed) != self.ledger.allowed(limit) {
            return broken(Promise::Budget, format!("{limit} halted the run at {found} of {allowed}"));
        }
        Ok(())
    }

    /// A write that was released before a restart may have run, so it must not be offered again.
    pub(super) fn check_restart(&self, status: &Status) -> Checked {
        if status.calls.iter().any(|call| call.state == CallState::Ready && call.effect == Effect::Write) {
            return broken(Promise::Approval, "a released write is ready again after a restart");
        }
        Ok(())
    }

    /// Checks how much of each result the model is shown.
    pub(super) fn check_plan(&mut self, plan: &Plan) -> Checked {
        for entry in plan.entries.iter().chain(&plan.pending) {
            let Entry::Result { content, .. } = entry else { continue };
            let mut shown_bytes = 0_u64;
            let mut result_bytes = 0;
            for part in content.iter() {
                // Only a phantom payload comes from a tool. Anything else is the kernel's own text.
                if let Part::Range { payload, start, end } = *part
                    && is_phantom(payload)
                {
                    shown_bytes += end - start;
                    result_bytes = payload.content_bytes();
                }
            }
            self.ledger.check_within(Limit::ResultBytesShown, shown_bytes)?;
            if shown_bytes < result_bytes {
                self.limits_reached.insert(Limit::ResultBytesShown);
            }
        }
        Ok(())
    }
}
