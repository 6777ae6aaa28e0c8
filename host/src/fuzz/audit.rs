//! Keeps its own books on a run, from the events and the statuses, and calls none of the kernel's rules.

use std::collections::{BTreeMap, BTreeSet};

use reseal_kernel::{
    Call, CallId, CallState, Checkpoint, Code, Effect, Entry, Event, Halt, Limit, Mode, Part, Payload, Phase, Plan,
    Resolution, Spec, Status,
};
use serde_json::{Map, Value};

use super::Violation;
use crate::{Error, ErrorKind};

/// These are passed before they can be known, so they must stop what comes next.
const KNOWN_AFTERWARDS: [Limit; 4] =
    [Limit::TokensPerEpisode, Limit::CostPerEpisode, Limit::Corrections, Limit::FailedChecks];

pub(super) struct Seen<'a> {
    pub(super) before: &'a Status,
    pub(super) after: &'a Status,
    pub(super) event: &'a Event,
    /// The step that the event claimed to answer.
    pub(super) step: u64,
    pub(super) sealed: Result<&'a Checkpoint, &'a Error>,
    pub(super) memory: &'a str,
    pub(super) read: &'a dyn Fn(Payload) -> String,
}

pub(super) struct Auditor<'a> {
    spec: &'a Spec,
    used: BTreeMap<Limit, u128>,
    granted: BTreeMap<Limit, u128>,
    /// The name and the arguments of each call in the latest reply.
    calls: Vec<(String, String)>,
    is_corrected: bool,
    approved: BTreeMap<CallId, String>,
    released: BTreeSet<CallId>,
    memory: String,
    pub(super) reached: BTreeSet<Limit>,
}

type Checked = Result<(), Violation>;

fn expect(holds: bool, kind: &str, otherwise: impl std::fmt::Display) -> Checked {
    if holds { Ok(()) } else { Err(Violation::new(kind, otherwise)) }
}

fn depth(value: &Value) -> u64 {
    let inner = value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
    inner.map(depth).max().unwrap_or(0) + u64::from(value.is_array() || value.is_object())
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else { return *target = patch.clone() };
    let mut members = target.as_object_mut().map(std::mem::take).unwrap_or_default();
    for (key, change) in changes {
        if change.is_null() {
            _ = members.remove(key)
        } else {
            merge(members.entry(key).or_insert(Value::Null), change)
        }
    }
    *target = members.into();
}

impl<'a> Auditor<'a> {
    pub(super) fn new(spec: &'a Spec, memory: String) -> Self {
        let (used, granted, calls, approved, released, reached) = Default::default();
        Self { spec, used, granted, calls, is_corrected: false, approved, released, memory, reached }
    }

    fn allowed(&self, limit: Limit) -> u128 {
        self.spec.limits.get(limit).map_or(u128::MAX, |set| u128::from(set) + self.granted.get(&limit).unwrap_or(&0))
    }

    fn within(&self, limit: Limit, found: impl Into<u128>) -> Checked {
        let (found, allowed) = (found.into(), self.allowed(limit));
        expect(
            found <= allowed,
            if limit.is_budget() { "budget" } else { "limit" },
            format_args!("{limit} allows {allowed}, and {found} got through"),
        )
    }

    fn add(&mut self, limit: Limit, amount: u128) -> u128 {
        let used = self.used.entry(limit).or_default();
        *used += amount;
        *used
    }

    fn spend(&mut self, limit: Limit) -> Checked {
        let used = self.add(limit, 1);
        self.within(limit, used)
    }

    /// The kernel's counts stop at 2^53 - 1, which is past every budget but one set that high.
    fn expect_not_overspent(&self) -> Checked {
        let used = |limit: &Limit| self.used.get(limit).copied().unwrap_or(0).min(reseal_kernel::COUNT_MAX.into());
        KNOWN_AFTERWARDS.iter().try_for_each(|limit| self.within(*limit, used(limit)))
    }

    fn note_reached(&mut self, words: &str) {
        self.reached.extend(Limit::ALL.iter().filter(|limit| words.starts_with(&format!("{limit} allows"))));
    }

    pub(super) fn check(&mut self, seen: &Seen<'_>) -> Checked {
        let checkpoint = match seen.sealed {
            Ok(checkpoint) => checkpoint,
            Err(refusal) => {
                self.note_reached(&refusal.to_string());
                let fits = matches!(seen.event, Event::Input { text, .. } if self.within(Limit::InputBytes, text.content_bytes()).is_ok());
                expect(
                    !fits || !refusal.has_kind(ErrorKind::OverLimit),
                    "limit",
                    format_args!("an input within its limit was refused: {refusal}"),
                )?;
                return expect(
                    seen.before == seen.after && self.memory == seen.memory,
                    "refusal",
                    format_args!("the run changed, although: {refusal}"),
                );
            }
        };
        expect(seen.step == seen.before.step, "refusal", "an event for an earlier step was sealed")?;
        self.check_event(&checkpoint.event, seen)?;
        self.check_notes(checkpoint, seen)?;
        let ready: Vec<&Call> = seen.after.calls.iter().filter(|call| call.state == CallState::Ready).collect();
        expect(
            ready.len() < 2 || ready.iter().all(|call| call.effect == Effect::Read),
            "approval",
            "a write is ready beside another call",
        )?;
        ready.into_iter().try_for_each(|call| self.check_release(call))?;
        if let Some(Halt::Budget { limit, allowed, found }) = seen.after.halt {
            self.reached.insert(limit);
            expect(
                found > allowed && u128::from(allowed) == self.allowed(limit),
                "budget",
                format_args!("{limit} halted the run at {found} of {allowed}"),
            )?;
        }
        Ok(())
    }

    fn check_event(&mut self, event: &Event, seen: &Seen<'_>) -> Checked {
        if event.call().is_some() || matches!(event, Event::Check { .. }) {
            self.used
                .retain(|limit, _| ![Limit::ModelCallsPerActivation, Limit::LocalCallsPerActivation].contains(limit));
        }
        let was = |id: CallId| seen.before.calls.iter().find(|call| call.id == id);
        match *event {
            Event::Input { text, .. } => {
                (self.used, self.granted) = Default::default();
                self.within(Limit::InputBytes, text.content_bytes())?;
            }
            Event::Reply { usage, .. } | Event::OversizeReply { usage, .. } => {
                self.expect_not_overspent()?;
                self.spend(Limit::ModelCallsPerEpisode)?;
                self.spend(Limit::ModelCallsPerActivation)?;
                let [input, output] = usage.map_or([0, 0], |usage| [usage.input, usage.output]).map(u128::from);
                self.add(Limit::TokensPerEpisode, input + output);
                self.add(
                    Limit::CostPerEpisode,
                    self.spec.price.map_or(0, |price| {
                        (input * u128::from(price.input) + output * u128::from(price.output)) / 1_000_000
                    }),
                );
                self.read_reply(event, seen)?;
            }
            Event::Result { call, content, .. } => {
                expect(
                    self.released.contains(&call) || was(call).is_some_and(|call| call.state == CallState::Unknown),
                    "approval",
                    "a call took a result unreleased",
                )?;
                expect(was(call).is_some(), "refusal", "a call took a second result")?;
                self.within(Limit::ResultBytes, content.content_bytes())?;
            }
            Event::Approve { call, arguments, .. } => {
                let written = was(call)
                    .filter(|call| call.state == CallState::Approval)
                    .ok_or_else(|| Violation::new("approval", "an approval that nothing waited for was sealed"))?;
                self.approved.insert(call, arguments.map_or_else(|| written.arguments.clone(), seen.read));
            }
            Event::Resolve { call, outcome: Resolution::Retry, .. } => _ = self.released.remove(&call),
            Event::Grant { limit, amount, .. } => *self.granted.entry(limit).or_default() += u128::from(amount),
            Event::Check { passed: false, .. } => _ = self.add(Limit::FailedChecks, 1),
            // Each child is played as one reply.
            Event::Child { .. } => {
                self.spend(Limit::ModelCallsPerEpisode)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn read_reply(&mut self, event: &Event, seen: &Seen<'_>) -> Checked {
        (self.is_corrected, self.calls) = (false, Vec::new());
        let Event::Reply { message, .. } = *event else { return Ok(()) };
        let reply: Value = serde_json::from_str(&(seen.read)(message)).unwrap_or_default();
        let call = |call: &Value| {
            ["name", "arguments"].map(|key| call["function"][key].as_str().unwrap_or_default().to_owned()).into()
        };
        self.calls = reply["tool_calls"].as_array().into_iter().flatten().map(call).collect();
        self.within(Limit::ReplyBytes, message.content_bytes())
    }

    /// A call runs only from a reply that is within its limits, with arguments that are.
    fn check_running(&self, arguments: &str) -> Checked {
        self.within(Limit::CallsPerReply, self.calls.len() as u64)?;
        match serde_json::from_str(if arguments.trim().is_empty() { "{}" } else { arguments }) {
            Ok(value) => self.within(Limit::JsonDepth, depth(&value)),
            // serde_json stops one level short of the deepest that can be allowed.
            Err(cause) => expect(
                cause.to_string().contains("recursion"),
                "limit",
                format_args!("a call ran with broken arguments: {cause}"),
            ),
        }
    }

    fn check_notes(&mut self, checkpoint: &Checkpoint, seen: &Seen<'_>) -> Checked {
        let mut patches = Vec::new();
        for note in &checkpoint.emitted {
            self.note_reached(&note.body.map(seen.read).unwrap_or_default());
            let (name, arguments) =
                note.call.and_then(|index| self.calls.get(index as usize).cloned()).unwrap_or_default();
            if matches!(note.code, Code::LocalResult | Code::LocalError | Code::ToolsFound | Code::BadPatch) {
                self.spend(Limit::LocalCallsPerActivation)?;
                self.check_running(&arguments)?;
            }
            match note.code {
                Code::LocalResult if name == "memory_patch" => patches.push(arguments),
                // Tasks and children each have the cap to themselves.
                Code::OpenTasks | Code::LiveChildren => {
                    let nudges = self.add(Limit::Nudges, 1);
                    self.within(Limit::Nudges, nudges.div_ceil(2))?;
                    self.reached.extend((nudges >= self.allowed(Limit::Nudges)).then_some(Limit::Nudges));
                }
                code if code.is_correction() && !std::mem::replace(&mut self.is_corrected, true) => {
                    _ = self.add(Limit::Corrections, 1)
                }
                _ => {}
            }
        }
        let spawned = seen
            .after
            .children
            .iter()
            .filter(|child| !seen.before.children.contains(child) && checkpoint.event.call() != Some(child.0));
        spawned.into_iter().try_for_each(|_| self.spend(Limit::Children))?;
        expect(
            checkpoint.phase != Phase::Finished || checkpoint.children.is_empty(),
            "limit",
            "a run finished before its children",
        )?;
        self.check_memory(&patches, seen.memory)
    }

    fn check_memory(&mut self, patches: &[String], memory: &str) -> Checked {
        let before = std::mem::replace(&mut self.memory, memory.into());
        self.within(Limit::MemoryBytes, if memory == "{}" { 0 } else { memory.len() as u64 })?;
        if patches.is_empty() {
            return expect(before == memory, "memory", "memory changed, and no patch was applied");
        }
        let parse = |text: &str| serde_json::from_str::<Value>(text).ok();
        let Some((mut expected, patches)) =
            parse(&before).zip(patches.iter().map(|patch| parse(patch)).collect::<Option<Vec<_>>>())
        else {
            return Ok(());
        };
        let mut writable = self.spec.planes.iter().filter(|plane| !plane.read_only).map(|plane| &plane.name);
        for name in &mut writable {
            patches.iter().filter_map(|patch| patch.get(name)).for_each(|change| merge(&mut expected[name], change));
        }
        expected
            .as_object_mut()
            .into_iter()
            .for_each(|planes| planes.retain(|_, plane| plane.as_object().is_some_and(|keys| !keys.is_empty())));
        expect(
            Some(&expected) == parse(memory).as_ref(),
            "memory",
            format_args!("memory is {memory:.300}, which its patches do not give"),
        )
    }

    fn check_release(&mut self, call: &Call) -> Checked {
        if !self.released.insert(call.id) {
            return Ok(());
        }
        let tool = self
            .spec
            .tools
            .iter()
            .find(|tool| tool.name == call.name)
            .ok_or_else(|| Violation::new("approval", "an unknown tool was released"))?;
        let is_gated = tool.ask || (tool.effect != Effect::Read && self.spec.mode != Mode::Auto);
        let is_approved = self.approved.get(&call.id) == Some(&call.arguments)
            && (tool.effect == Effect::Read || self.spec.mode != Mode::Chat);
        expect(
            !is_gated || is_approved,
            "approval",
            format_args!("call {} to {} was released without its approval", call.id, call.name),
        )?;
        self.check_running(&call.arguments)?;
        self.expect_not_overspent()?;
        self.spend(Limit::ExternalCallsPerEpisode)
    }

    pub(super) fn check_restart(&self, status: &Status) -> Checked {
        let is_offered = |call: &Call| call.state == CallState::Ready && call.effect == Effect::Write;
        expect(!status.calls.iter().any(is_offered), "approval", "a released write is ready again after a restart")
    }

    pub(super) fn check_plan(&mut self, plan: &Plan) -> Checked {
        for entry in plan.entries.iter().chain(&plan.pending) {
            let Entry::Result { content, .. } = entry else { continue };
            // What the player's tools return has no block, and is marked by a CID of its size.
            let shown = content.iter().filter_map(|part| match *part {
                Part::Range { payload, start, end } if super::table::is_sized(payload) => {
                    Some((end - start, payload.content_bytes()))
                }
                _ => None,
            });
            let (shown, whole) = shown.fold((0, 0), |(sum, _), (bytes, whole)| (sum + bytes, whole));
            self.within(Limit::ResultBytesShown, shown)?;
            self.reached.extend((shown < whole).then_some(Limit::ResultBytesShown));
        }
        Ok(())
    }
}
