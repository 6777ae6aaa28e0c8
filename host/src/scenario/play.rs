//! Does a scenario's steps in place of the model.
//!
//! Nothing is remembered between steps. Each is worked out from the chain, so none runs twice after a restart.

use std::time::{Duration, Instant};

use reseal_kernel::{CallId, Effect, Event, Mode, Spec};

use super::{
    columns::keys_within,
    episode::{Ending, Episode},
    plan::{Argument, Expected, Scenario},
    shelf::Enabled,
    template::{Matcher, Miss, Values, shown},
};
use crate::{
    Reply, Result, Scenarios, Snapshot,
    json::{self, Object, Quoted, Raw},
    toml_file,
};

const MATCH_TIME: Duration = Duration::from_millis(500);

/// What a scenario does next.
pub(crate) enum Due {
    Reply(Reply),
    /// Its call has no result yet.
    Waiting(CallId),
}

/// A result as JSON. Any text but an object or a list is a string.
pub(super) fn document(result: &str) -> String {
    let parsed = Raw::parse(result);
    if parsed.is_object() || parsed.is_list() { parsed.to_string() } else { Quoted(result.trim()).to_string() }
}

impl Argument {
    fn fill(&self, values: &Values) -> Result<String, String> {
        let lacks = |name: String| format!("{name} has no value");
        let is_no_text =
            |name: &&str| values.get(*name).is_some_and(|json| json.starts_with(['[', '{']) || json == "\"\"");
        match self {
            Self::Constant(value) => toml_file::to_json(value).map_err(|error| error.to_string()),
            Self::Json(text) => Ok(text.clone()),
            Self::Text(template) if let Some(name) = template.names().find(is_no_text) => {
                Err(format!("{name} is no text"))
            }
            Self::Text(template) => Ok(Quoted(&template.fill(values).map_err(lacks)?).to_string()),
            Self::Number(template) => {
                let text = template.fill(values).map_err(lacks)?;
                let is_number = text.starts_with(|it: char| it == '-' || it.is_ascii_digit());
                (is_number && Raw::parse(&text).exists()).then_some(text).ok_or(format!("{template} is no number"))
            }
            Self::Value(name) => values.get(name).cloned().ok_or_else(|| lacks(name.clone())),
            Self::Object(members) => fill_object(members, values),
            Self::List(items) => Ok(json::list(items.iter().map(|it| it.fill(values)).collect::<Result<Vec<_>, _>>()?)),
            Self::Unknown(_) => Err("a value cannot be worked out".into()),
        }
    }
}

fn fill_object(members: &indexmap::IndexMap<String, Argument>, values: &Values) -> Result<String, String> {
    let add = |object: Object, (key, argument): (&String, &Argument)| {
        argument.fill(values).map(|json| object.with(key, json)).map_err(|why| format!("{why}, in {key}"))
    };
    members.iter().try_fold(Object::new(), add).map(|object| object.to_string())
}

impl Expected {
    fn read(&self, result: &str, matcher: &Matcher<'_>, values: &mut Values) -> Result<(), String> {
        let text = document(result);
        let whole = Raw::parse(&text);
        if let Some(keys) = &self.keys {
            whole.string().is_none().then_some(()).ok_or("is not a JSON object or list")?;
            if let Some(key) = keys_within(whole).into_iter().find(|key| !keys.contains(key)) {
                return Err(format!("has the unexpected key {key:.80}"));
            }
        }
        for (pointer, allowed) in &self.expect {
            let found = shown(whole.pointer(pointer));
            allowed.contains(&found).then_some(()).ok_or(format!("has the unexpected {found:.80} at {pointer}"))?;
        }
        for (pointer, name) in &self.take {
            let found = whole.pointer(pointer);
            let taken = found.json().ok_or(format!("has nothing at {pointer}"))?;
            if shown(Raw::parse(values.entry(name.clone()).or_insert(taken.into()))) != shown(found) {
                return Err(format!("has another {name} at {pointer}"));
            }
        }
        if !self.text.is_empty() {
            *values = matcher.read(&self.text, result, values).map_err(|_| "does not have the expected form")?;
        }
        Ok(())
    }
}

impl Scenario {
    pub(super) fn matcher(&self) -> Matcher<'_> {
        Matcher { patterns: &self.patterns, deadline: Instant::now() + MATCH_TIME }
    }

    fn suits(&self, spec: &Spec) -> bool {
        let may_call = |name: &&str| match spec.tools.iter().find(|tool| tool.name == **name) {
            Some(tool) => spec.mode != Mode::Chat || tool.effect == Effect::Read,
            None => *name == "memory_patch" && !spec.planes.is_empty(),
        };
        self.agent.as_ref().is_none_or(|agent| *agent == spec.name) && self.tools().iter().all(may_call)
    }

    /// Checks that the episode has gone as planned. The error says why the model must take over.
    fn follow(&self, episode: &Episode, mut values: Values) -> Result<Due, String> {
        for (number, step) in (1..).zip(&self.steps) {
            let at = |why: &str| format!("step {number} ({}) {why}", step.tool);
            let arguments =
                fill_object(&step.arguments, &values).map_err(|why| at(&format!("cannot be made: {why}")))?;
            let Some(made) = episode.calls.get(number - 1) else {
                return Ok(Due::Reply(Reply::call(&step.tool, &arguments)));
            };
            match &made.ending {
                _ if (&made.tool, &made.arguments) != (&step.tool, &arguments) => return Err(at("was edited")),
                Ending::Open => return Ok(Due::Waiting(made.id)),
                Ending::Done(result) => {
                    let read = step.result.read(result, &self.matcher(), &mut values);
                    read.map_err(|why| at(&format!("gave a result that {why}")))?
                }
                Ending::Failed | Ending::Unrun => return Err(at("did not succeed")),
            }
        }
        if episode.sources.len() > self.steps.len() {
            return Err("its answer was not accepted".into());
        }
        let answer = self.answer.as_ref().ok_or("its steps are done, and it has no answer")?;
        Ok(Due::Reply(Reply::text(&answer.fill(&values).map_err(|name| format!("{name} has no value"))?)))
    }
}

impl Scenarios {
    /// The scenario that is doing this episode, or may start to, and what it does next.
    pub(crate) fn due(
        &self,
        run: &Snapshot,
        spec: &Spec,
        say: &mut dyn FnMut(String),
    ) -> Result<Option<(Enabled, Due)>> {
        let Some(head) = run.head().filter(|_| !spec.child && self.exists()) else { return Ok(None) };
        let is_unmarked =
            |event: &Event| event.kind() == "reply" && !matches!(event, Event::Reply { source: Some(_), .. });
        // A fork must not repeat, unasked, what the run that it came from did.
        let is_own = |episode: &Episode| head.notes.copied_at.is_none_or(|step| episode.step > step);
        let Some(episode) = Episode::read(run, |event| !is_unmarked(event))?.filter(is_own) else {
            return Ok(None);
        };
        let (mut matched, mut is_doubtful) = (Vec::new(), false);
        for enabled in self.enabled(say).into_iter().filter(|it| it.scenario.suits(spec)) {
            let (name, scenario) = (&enabled.name, &enabled.scenario);
            if episode.sources.iter().any(|source| *source != Some(enabled.mark())) {
                continue;
            }
            match scenario.matcher().read(&scenario.prompts, &episode.prompt, &Values::new()) {
                Ok(_) if enabled.terms.observe => {
                    say(format!("scenario {name} would have matched, and only observes"));
                    self.note_match(name, &head.name, episode.step).unwrap_or_else(|error| say(error.to_string()));
                }
                Ok(values) => matched.push((enabled, values)),
                Err(Miss::Doubtful) => {
                    say(format!("scenario {name} may fit the prompt in more than one way, so the model answers"));
                    is_doubtful |= !enabled.terms.observe;
                }
                Err(Miss::Differs) => {}
            }
        }
        if let [(first, _), (second, _), ..] = &matched[..] {
            say(format!("scenarios {} and {} both match, so the model answers", first.name, second.name));
        }
        let Some((enabled, values)) = matched.pop().filter(|_| matched.is_empty() && !is_doubtful) else {
            return Ok(None);
        };
        let due = enabled.scenario.follow(&episode, values);
        let due = due.map_err(|why| say(format!("scenario {} hands over to the model: {why}", enabled.name)));
        Ok(due.ok().map(|due| (enabled, due)))
    }
}
