//! Plays a scenario's steps in place of the model.
//!
//! Nothing is kept in memory between steps. Each time, the episode is read from the chain and compared with the plan
//! from its first step, so no step runs twice after a restart. Every reply from a scenario carries the scenario's mark.
//! An episode that holds any other reply belongs to the model, which makes a handover final.
//!
//! The `String` errors in this module say why the model must take over. They are notices, and never stop a run.

use indexmap::IndexMap;
use reseal_kernel::{CallId, Effect, Event, Mode, Spec};
use reseal_wire::json::{self, Object, Quoted, Raw};

use super::{
    columns::keys_within,
    episode::{CallOutcome, Episode},
    matcher::{Matcher, Mismatch},
    plan::{Argument, Expected, Scenario},
    shelf::Enabled,
    values::{Values, as_text, result_as_json},
};
use crate::{Reply, Result, Scenarios, Snapshot, toml_file};

/// A notice quotes only this much of a result, so that it stays short.
const QUOTED_CHARS_MAX: usize = 80;

/// What a scenario does next.
pub(crate) enum Due {
    /// It makes the next call, or gives the answer.
    Reply(Reply),
    /// Its call has no result yet.
    Waiting(CallId),
}

impl Scenarios {
    /// The scenario that is playing this episode or can start to, and what it does next.
    pub(crate) fn due(
        &self,
        run: &Snapshot,
        spec: &Spec,
        notify: &mut dyn FnMut(String),
    ) -> Result<Option<(Enabled, Due)>> {
        let Some(head) = run.head() else { return Ok(None) };
        if spec.child || !self.exists() {
            return Ok(None);
        }
        let Some(episode) = Episode::read(run, |event| !is_model_reply(event))? else { return Ok(None) };
        if episode.has_files {
            return Ok(None);
        }
        // A fork must not automatically repeat what the original run did.
        if head.notes.copied_at.is_some_and(|step| episode.input_step <= step) {
            return Ok(None);
        }
        let Some((enabled, values)) = self.sole_match(&head.name, spec, &episode, notify) else { return Ok(None) };
        match enabled.scenario.next_step(&episode, values) {
            Ok(due) => Ok(Some((enabled, due))),
            Err(reason) => {
                notify(format!("scenario {} hands over to the model: {reason}", enabled.name));
                Ok(None)
            }
        }
    }

    /// The scenario that matches the episode, with the values from its prompt, provided that no other could match.
    fn sole_match(
        &self,
        run_name: &str,
        spec: &Spec,
        episode: &Episode,
        notify: &mut dyn FnMut(String),
    ) -> Option<(Enabled, Values)> {
        let mut matched = Vec::new();
        let mut is_ambiguous = false;
        for enabled in self.enabled(notify) {
            let mark = Some(enabled.mark());
            let wrote_every_reply = episode.reply_sources.iter().all(|source| *source == mark);
            if !wrote_every_reply || !enabled.scenario.applies_to(spec) {
                continue;
            }
            let name = &enabled.name;
            match enabled.scenario.match_prompt(&episode.prompt) {
                Ok(_) if enabled.terms.observe => {
                    notify(format!("scenario {name} would have matched, and only observes"));
                    if let Err(error) = self.record_match(name, run_name, episode.input_step) {
                        notify(error.to_string());
                    }
                }
                Ok(values) => matched.push((enabled, values)),
                Err(Mismatch::Ambiguous) => {
                    notify(format!("scenario {name} may fit the prompt in more than one way, so the model answers"));
                    is_ambiguous |= !enabled.terms.observe;
                }
                Err(Mismatch::Differs) => {}
            }
        }
        if let [(first, _), (second, _), ..] = &matched[..] {
            notify(format!("scenarios {} and {} both match, so the model answers", first.name, second.name));
            return None;
        }
        if is_ambiguous { None } else { matched.pop() }
    }
}

fn is_model_reply(event: &Event) -> bool {
    event.kind() == "reply" && !matches!(event, Event::Reply { source: Some(_), .. })
}

fn may_call(spec: &Spec, tool_name: &str) -> bool {
    match spec.tools.iter().find(|tool| tool.name == tool_name) {
        Some(tool) => spec.mode != Mode::Chat || tool.effect == Effect::Read,
        // An agent with memory has this tool without listing it.
        None => tool_name == "memory_patch" && !spec.planes.is_empty(),
    }
}

impl Scenario {
    fn applies_to(&self, spec: &Spec) -> bool {
        let is_for_agent = self.agent.as_ref().is_none_or(|agent| *agent == spec.name);
        is_for_agent && self.steps.iter().all(|step| may_call(spec, &step.tool))
    }

    /// Checks that the episode has gone as planned so far, and works out what comes next.
    fn next_step(&self, episode: &Episode, mut values: Values) -> Result<Due, String> {
        for (index, step) in self.steps.iter().enumerate() {
            let label = format!("step {} ({})", index + 1, step.tool);
            let arguments =
                fill_object(&step.arguments, &values).map_err(|reason| format!("{label} cannot be made: {reason}"))?;
            let Some(call) = episode.calls.get(index) else {
                return Ok(Due::Reply(Reply::call(&step.tool, &arguments)));
            };
            if call.tool != step.tool || call.arguments != arguments {
                return Err(format!("{label} was edited"));
            }
            let result = match &call.outcome {
                CallOutcome::Succeeded(result) => result,
                CallOutcome::Open => return Ok(Due::Waiting(call.id)),
                CallOutcome::Failed | CallOutcome::NotRun => return Err(format!("{label} did not succeed")),
            };
            step.result
                .check_and_capture(result, &Matcher::new(&self.patterns), &mut values)
                .map_err(|reason| format!("{label} gave a result that {reason}"))?;
        }
        // Each step took one reply. A further reply was the answer, and yet the episode has continued.
        if episode.reply_sources.len() > self.steps.len() {
            return Err("its answer was not accepted".into());
        }
        let answer = self.answer.as_ref().ok_or("its steps are done, and it has no answer")?;
        Ok(Due::Reply(Reply::text(&answer.fill(&values)?)))
    }
}

impl Argument {
    /// The argument as JSON text.
    fn fill(&self, values: &Values) -> Result<String, String> {
        match self {
            Self::Constant(value) => toml_file::to_json(value).map_err(|error| error.to_string()),
            Self::Json(text) => Ok(text.clone()),
            Self::Text(template) => {
                for name in template.names() {
                    if values.get(name).is_some_and(|json| json.starts_with(['[', '{']) || json == "\"\"") {
                        return Err(format!("{name} is no text"));
                    }
                }
                Ok(Quoted(&template.fill(values)?).to_string())
            }
            Self::Number(template) => {
                let text = template.fill(values)?;
                if is_json_number(&text) { Ok(text) } else { Err(format!("{template} is no number")) }
            }
            Self::Value(name) => values.get(name).cloned().ok_or_else(|| format!("{name} has no value")),
            Self::Object(members) => fill_object(members, values),
            Self::List(items) => {
                let filled: Result<Vec<String>, String> = items.iter().map(|item| item.fill(values)).collect();
                Ok(json::list(filled?))
            }
            Self::Unknown(_) => Err("a value cannot be worked out".into()),
        }
    }
}

fn is_json_number(text: &str) -> bool {
    text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) && Raw::parse(text).exists()
}

fn fill_object(members: &IndexMap<String, Argument>, values: &Values) -> Result<String, String> {
    let mut object = Object::new();
    for (key, argument) in members {
        let json = argument.fill(values).map_err(|reason| format!("{reason}, in {key}"))?;
        object.set(key, json);
    }
    Ok(object.to_string())
}

impl Expected {
    /// Checks a result, and adds its values to `values`. The error completes the phrase "a result that".
    fn check_and_capture(&self, result: &str, matcher: &Matcher<'_>, values: &mut Values) -> Result<(), String> {
        let json = result_as_json(result);
        let document = Raw::parse(&json);
        if let Some(keys) = &self.keys {
            if document.string().is_some() {
                return Err("is not a JSON object or list".into());
            }
            if let Some(key) = keys_within(document).into_iter().find(|key| !keys.contains(key)) {
                return Err(format!("has the unexpected key {key:.QUOTED_CHARS_MAX$}"));
            }
        }
        for (pointer, allowed) in &self.expect {
            let found = as_text(document.pointer(pointer));
            if !allowed.contains(&found) {
                return Err(format!("has the unexpected {found:.QUOTED_CHARS_MAX$} at {pointer}"));
            }
        }
        for (pointer, name) in &self.take {
            let found = document.pointer(pointer);
            let found_json = found.json().ok_or_else(|| format!("has nothing at {pointer}"))?;
            let captured = values.entry(name.clone()).or_insert_with(|| found_json.into());
            // The comparison is by text, since a prompt gives a number as a string.
            if as_text(Raw::parse(captured)) != as_text(found) {
                return Err(format!("has another {name} at {pointer}"));
            }
        }
        if !self.text.is_empty() {
            *values = matcher.capture(&self.text, result, values).map_err(|_| "does not have the expected form")?;
        }
        Ok(())
    }
}
