//! Children: `spawn`, `wait`, and the end of a child, whose chain starts at a root computed here.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use super::{Activation, LocalOutcome};
use crate::{
    Agent, Block, CallId, Child, Cid, Code, Error, Event, Limit, Mode, Note, OpenCall, Phase, Resolution, Spent, Stage,
    block::Salt, builtin::SPAWN, definition::Definition, gather::Gather, json::Json, limits::add, wording,
};

/// The budgets that a parent shares.
const SHARED: [Limit; 4] =
    [Limit::ModelCallsPerEpisode, Limit::ExternalCallsPerEpisode, Limit::TokensPerEpisode, Limit::CostPerEpisode];

impl Spent {
    fn shared(&mut self) -> impl Iterator<Item = (Limit, &mut u64)> {
        SHARED.into_iter().zip([&mut self.model, &mut self.external, &mut self.tokens, &mut self.cost])
    }
}

impl Activation<'_> {
    /// Starts all the children that a call asks for, or none.
    pub(super) fn spawn(&mut self, arguments: &Json, calls_in_reply: u32, salt: Salt) -> Result<LocalOutcome, Error> {
        let batch = arguments.get("children").and_then(Json::as_array).unwrap_or_default();
        let wanted: Vec<&Json> = arguments.get("task").map(|_| arguments).into_iter().chain(batch).collect();
        let (count, most) =
            (add(self.next.spent.children, wanted.len() as u64), self.definition.limits.allowed(Limit::Children));
        if wanted.is_empty() || count > most {
            return Ok((
                Code::LocalError,
                if count > most { wording::over_limit(Limit::Children, most, count) } else { wording::NO_TASK.into() },
            ));
        }
        let share = self.share(wanted.len() as u64);
        let definitions =
            match wanted.iter().map(|wanted| self.child_definition(wanted, &share)).collect::<Result<Vec<_>, _>>() {
                Ok(definitions) => definitions,
                Err(why) => return Ok((Code::LocalError, why)),
            };
        let (step, known) = (self.turn_mut()?.step, self.next.children.len());
        for (wanted, definition) in wanted.into_iter().zip(definitions) {
            // Children are numbered on from their reply's calls, so that an id names one thing.
            let latest = self
                .next
                .children
                .iter()
                .filter(|child| child.id.step == step)
                .map(|child| child.id.index.saturating_add(1))
                .max();
            let start =
                self.start_child(definition, wanted.get("task").and_then(Json::as_str).unwrap_or_default(), salt)?;
            let id = CallId { step, index: latest.unwrap_or(calls_in_reply) };
            self.next.children.push(Child { id, start, share: share.clone(), unknown: false });
            self.next
                .spent
                .shared()
                .for_each(|(limit, spent)| *spent = add(*spent, share.get(&limit).copied().unwrap_or(0)));
        }
        self.next.spent.children = count;
        Ok((Code::LocalResult, wording::spawned(&self.next.children[known..])))
    }

    /// What is left of each budget, in equal parts for the parent and the children of this reply.
    fn share(&self, wanted: u64) -> BTreeMap<Limit, u64> {
        let is_spawn =
            |call: &&OpenCall| call.tool.is_some_and(|tool| self.definition.tools[tool as usize].is_builtin(SPAWN));
        // The call under way is among these, and stands for the parent.
        let parts = wanted + self.next.turn.iter().flat_map(|turn| &turn.open).filter(is_spawn).count() as u64;
        let mut spent = self.next.spent;
        let budgets = spent.shared().filter(|(limit, _)| self.definition.limits.get(*limit).is_some());
        budgets.map(|(limit, spent)| (limit, self.allowed(limit).saturating_sub(*spent) / parts)).gather()
    }

    fn child_definition(&self, wanted: &Json, share: &BTreeMap<Limit, u64>) -> Result<Definition, String> {
        let (parent, text) =
            (&*self.definition, |key: &str| wanted.get(key).and_then(Json::as_str).filter(|text| !text.is_empty()));
        let named = |name: &str| {
            let by = |key: fn(&crate::definition::StampedPersona) -> &String| {
                parent.personas.iter().find(|it| key(it).eq_ignore_ascii_case(name.trim_ascii()))
            };
            by(|it| &it.name)
                .or(by(|it| &it.title))
                .map(|it| it.name.clone())
                .ok_or_else(|| wording::unknown_persona(name, parent.personas.iter().map(|it| it.name.as_str())))
        };
        let persona = text("persona").map(named).transpose()?.or(parent.default_persona.clone());
        let mode: Mode = text("mode").and_then(|mode| mode.parse().ok()).unwrap_or(parent.mode);
        if mode as u8 > parent.mode as u8 {
            return Err(wording::wider_mode(parent.mode));
        }
        if share.get(&Limit::ModelCallsPerEpisode) == Some(&0) {
            return Err(wording::NO_SHARE.into());
        }
        parent
            .limits
            .admit(Limit::InputBytes, text("task").map_or(0, str::len) as u64)
            .map_err(|error| format!("{error}"))?;
        let mut child = Definition { persona, mode, check: false, child: true, ..parent.clone() };
        child.limits.set(Limit::ChildDepth, parent.limits.allowed(Limit::ChildDepth).saturating_sub(1));
        share.iter().for_each(|(limit, amount)| child.limits.set(*limit, *amount));
        Ok(child)
    }

    /// Seals a child's definition and its input, and gives the root after them.
    fn start_child(&mut self, definition: Definition, task: &str, salt: Salt) -> Result<Cid, Error> {
        let (stamped, (text, task)) = (Block::encode(&definition)?, salt.derive(task));
        let (mut child, started) = Agent::begin(stamped.cid(), definition, self.local_tools.clone())?;
        let asked = child.feed(Event::Input { text }, self.blocks)?;
        self.new_blocks.extend([stamped, task].into_iter().chain(started.blocks).chain(asked.blocks));
        Ok(asked.root)
    }

    fn take_child(&mut self, id: CallId, is_unknown: bool) -> Result<Child, Error> {
        self.start_activation();
        let at = self.next.children.iter().position(|child| child.id == id && child.unknown == is_unknown);
        let why = if is_unknown {
            "is running, so there is nothing to resolve; cancel its own run to give it up"
        } else {
            "is not running; the run's status lists its children"
        };
        let not_live = || Error::OutOfTurn(format!("child {id} {why}"));
        Ok(self.next.children.remove(at.ok_or_else(not_live)?))
    }

    /// Seals a child's last root, and takes back what it did not spend.
    pub(super) fn handle_child_end(&mut self, id: CallId, root: Cid) -> Result<(), Error> {
        let child = self.take_child(id, false)?;
        let mut last = self.blocks.get(root)?.checkpoint()?;
        if last.origin.unwrap_or(root) != child.start {
            return Err(Error::Event(format!("{root} is not in the chain of child {id}")));
        }
        let is_busy = !last.children.is_empty() || last.turn.iter().flat_map(|turn| &turn.open).any(OpenCall::is_out);
        match (last.phase, last.halt, &last.turn) {
            (Phase::Finished, _, Some(turn)) => {
                let answer = self.cache.reply(turn.reply, self.blocks)?;
                self.note(None, Code::ChildFinished, Some((&answer.reply.text, answer.salt)));
            }
            (_, Some(halt), _) if !is_busy => {
                self.note(None, Code::ChildFailed, Some((&wording::child_halted(halt), Salt::default())))
            }
            // A cancelled episode keeps no counters, so all of its share counts as spent.
            (Phase::Idle, ..) => {
                self.note(None, Code::ChildFailed, Some((wording::CHILD_CANCELLED, Salt::default())));
                return Ok(());
            }
            _ => return Err(Error::OutOfTurn(format!("child {id} has not ended at {root}; finish or cancel it"))),
        }
        self.next.spent.unmetered |= last.spent.unmetered;
        for ((limit, spent), (_, used)) in self.next.spent.shared().zip(last.spent.shared()) {
            *spent = add(spent.saturating_sub(child.share.get(&limit).copied().unwrap_or(0)), *used);
        }
        Ok(())
    }

    pub(super) fn handle_resolve_child(&mut self, id: CallId, outcome: Resolution) -> Result<(), Error> {
        let child = self.take_child(id, true)?;
        let (code, body) = match outcome {
            Resolution::Done(answer) => (Code::ChildFinished, answer),
            Resolution::Failed(why) => (Code::ChildFailed, why),
            Resolution::Retry => {
                let at = self.next.children.partition_point(|other| other.id < id);
                self.next.children.insert(at, Child { unknown: false, ..child });
                return Ok(());
            }
        };
        self.definition.limits.admit(Limit::ResultBytes, body.content_bytes())?;
        self.next.emitted.push(Note { call: None, code, body: Some(body) });
        Ok(())
    }

    /// Once the last child has ended, answers every `wait`, and lets a held answer stand.
    pub(super) fn stop_waiting(&mut self) -> Result<(), Error> {
        if !self.next.children.is_empty() {
            return Ok(());
        }
        for call in self.open_calls().into_iter().filter(|call| call.stage == Stage::Waiting) {
            self.note(Some(call.index), Code::Waited, None);
            self.close_call(call.index, false)?;
        }
        if self.next.phase == Phase::Children {
            self.accept_answer();
        }
        Ok(())
    }

    pub(super) fn expect_no_children(&self) -> Result<(), Error> {
        let live = |child: &Child| {
            Error::OutOfTurn(format!("child {} has not ended; finish, resolve or cancel it first", child.id))
        };
        self.next.children.first().map(live).map_or(Ok(()), Err)
    }
}
