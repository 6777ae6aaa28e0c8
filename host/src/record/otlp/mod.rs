//! Exports a run as OpenTelemetry spans, by the conventions for generative AI.
//!
//! An episode is a trace. Its top span is the agent's, and below that are the spans of model calls, tool calls and
//! children. Every other step is an event of the top span.

mod content;
mod sending;
mod spans;

use std::{collections::HashMap, time::SystemTime};

use opentelemetry_proto::tonic::trace::v1::Span;
use reseal_kernel::{CallId, Event, Role};
use reseal_wire::{json::Raw, message::MessageView};
use spans::{SpanBuilder, count, text};

use super::{CHILD_DEPTH_MAX, exchange::SealedExchange};
use crate::{Error, ErrorKind, LogCall, LogEntry, Result, Snapshot, TimedEntry};

/// The spans of one run.
pub(crate) struct Spans {
    spans: Vec<Span>,
    has_content: bool,
    /// How many steps have no time of their own.
    untimed_steps: usize,
    live_children: usize,
}

/// What is known of one chain while it is read.
struct Chain<'a> {
    run: &'a Snapshot,
    run_id: String,
    /// The span of the agent that started it, if it is a child.
    parent: Option<&'a Span>,
    depth: usize,
    /// The time of the step before.
    time: SystemTime,
    agent_name: String,
    model: Option<String>,
    episode: Option<Span>,
    /// The calls that have no result yet, each with the id that the model gave it.
    calls: HashMap<CallId, (LogCall, String)>,
    /// The messages since the last reply. Repeating the whole conversation would make the export grow quadratically.
    new_messages: Vec<String>,
}

impl Spans {
    /// Without `has_content`, the spans hold nothing that a person, a model or a tool wrote.
    pub(crate) fn of(run: &Snapshot, has_content: bool) -> Result<Self> {
        let journal = run.journal()?;
        let first_entry =
            journal.as_ref().map(|journal| journal.entries(0)).transpose()?.and_then(|mut all| all.next());
        let noted = run.head().map(|head| SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(head.notes.updated));
        let first_entry = first_entry.transpose()?;
        let Some(start) = first_entry.iter().map(|entry| entry.time.into()).chain(noted).min() else {
            return Err(Error::new(ErrorKind::NotFound, "it has no journal, and so no times")
                .with_hint("name the run, or a bundle from `export --audit`"));
        };
        // A copy has an id of its own. The first id keeps the spans of the steps that it shares from being counted twice.
        let run_id =
            first_entry.and_then(|entry| entry.run).or(run.head().map(|head| head.id.clone())).unwrap_or_default();
        let live_children = run.checkpoint()?.children.len();
        let mut spans = Self { spans: Vec::new(), has_content, untimed_steps: 0, live_children };
        spans.add_chain(Chain::new(run, run_id, start))?;
        Ok(spans)
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let warnings = [
            (self.untimed_steps, "steps with no time are given the nearest one that is known"),
            (self.live_children, "children that have not ended are left out; export their own runs"),
        ];
        warnings.into_iter().filter(|(count, _)| *count > 0).map(|(count, warning)| format!("{warning} ({count})"))
    }

    fn add_chain(&mut self, mut chain: Chain<'_>) -> Result<()> {
        for timed in chain.run.timeline(0)? {
            let timed = timed?;
            self.untimed_steps += usize::from(timed.time.is_none());
            let step = chain.run.at_root(timed.entry.root);
            if chain.episode.is_none() || timed.entry.kind == "amend" {
                chain.read_definition(&step)?;
            }
            // The start of a run belongs to its first episode.
            let has_had_input = chain.episode.iter().flat_map(|span| &span.events).any(|event| event.name == "input");
            if chain.episode.is_none() || (timed.entry.kind == "input" && has_had_input) {
                let episode = chain.start_episode(&timed);
                self.spans.extend(chain.episode.replace(episode));
            }
            self.add_step(&mut chain, &step, &timed)?;
            let is_before_its_reply = timed.commit_started.is_some() && timed.started.is_none();
            let time = timed.incidents.last().map_or(timed.time, |incident| incident.time);
            chain.time = time.filter(|_| !is_before_its_reply).unwrap_or(chain.time);
        }
        self.spans.extend(chain.episode);
        Ok(())
    }

    fn add_step(&mut self, chain: &mut Chain<'_>, step: &Snapshot, timed: &TimedEntry) -> Result<()> {
        let mut episode = chain.episode.take().unwrap_or_default();
        let entry = &timed.entry;
        // A proxy seals a request's messages with its reply, but they were written before the request was sent.
        let written = timed.commit_started.filter(|_| timed.started.is_none());
        let sealed = written.or(timed.time).unwrap_or(chain.time);
        // Where nobody timed a call, it started when the step before was sealed.
        let times =
            timed.started.zip(timed.duration).map_or((chain.time, sealed), |(start, took)| (start, start + took));
        let below = |part: &str, name: String| SpanBuilder::below(&episode, entry, part, name).during(times);
        let event = step.checkpoint()?.event;
        // A request may bring replies of its own, as examples. No model wrote those.
        let is_observed_reply = entry.role == Some(Role::Assistant) && written.is_none();
        let is_reply = matches!(entry.kind, "reply" | "summary") || is_observed_reply;
        let spans_before = self.spans.len();

        if is_reply {
            let model = model_of(step, &event, entry)?.or_else(|| chain.model.clone());
            let mut span =
                below("chat", format!("chat {}", model.as_deref().unwrap_or_default())).chat(model, entry.usage);
            if self.has_content {
                chain.new_messages.extend(entry.input.as_deref().map(|input| content::message("user", input)));
                span = span.with_messages(&std::mem::take(&mut chain.new_messages), &content::reply(entry));
            }
            self.spans.push(span.of_conversation(&chain.run_id).build());
        }
        if !matches!(event, Event::ProgramReply(_)) {
            let mut provider_ids = MessageView::parse(&entry.message).calls().map(|call| call.id());
            let calls =
                entry.calls.iter().map(|call| (call.id, (call.clone(), provider_ids.next().unwrap_or_default())));
            chain.calls.extend(calls);
        }
        for (call, provider_id, result, has_failed) in chain.take_answered_calls(timed) {
            let mut span = below(&call.id.to_string(), format!("execute_tool {}", call.name)).tool(&call, &provider_id);
            if is_reply {
                span = span.during((sealed, sealed));
            }
            if self.has_content {
                span = span.with_result(&call.arguments, &result);
                chain.new_messages.push(content::result(&provider_id, &result));
            }
            self.spans.push(if has_failed { span.failed("tool_error", "") } else { span }.build());
        }
        let has_own_span = self.spans.len() > spans_before;

        for (number, incident) in timed.incidents.iter().enumerate() {
            let time = incident.time.unwrap_or(sealed);
            let why = if self.has_content { incident.text.as_str() } else { "" };
            if matches!(incident.kind, "failure" | "retry") {
                let span = below(&format!("incident {number}"), incident.kind.into()).during((time, time));
                self.spans.push(span.failed(incident.kind, why).build());
            }
        }
        if let Event::Child { child, root, .. } = event
            && chain.depth < CHILD_DEPTH_MAX
        {
            let run = step.of_child(root, timed.child_journal);
            let child = Chain::new(&run, child.key(&chain.run_id), chain.time);
            self.add_chain(Chain { parent: Some(&episode), depth: chain.depth + 1, ..child })?;
        }
        if !has_own_span {
            let decision = timed.decision.as_ref().filter(|_| self.has_content);
            let by = decision.and_then(|decision| decision.by.as_deref()).map(|name| text("reseal.by", name));
            let attributes = [text("reseal.root", &entry.root.to_string()), count("reseal.step", entry.step)];
            spans::add_event(&mut episode, entry.kind, sealed, attributes.into_iter().chain(by));
        }
        if self.has_content && (entry.kind == "input" || entry.role == Some(Role::User)) {
            chain.new_messages.push(content::message("user", entry.text.as_deref().unwrap_or_default()));
        }
        let failed_at = timed.incidents.iter().rfind(|incident| incident.kind == "failure").and_then(|it| it.time);
        spans::extend_to(
            &mut episode,
            timed.started,
            failed_at.unwrap_or(sealed),
            failed_at.is_some() || entry.halt.is_some(),
        );
        chain.episode = Some(episode);
        Ok(())
    }
}

/// The model that a program asked for, whether it was observed or has an outside loop.
fn model_of(step: &Snapshot, event: &Event, entry: &LogEntry) -> Result<Option<String>> {
    if let Some(request) = &entry.request {
        return Ok(request.fields.iter().find_map(|field| Raw::parse(field).get("model").string()));
    }
    let request = SealedExchange::of(event).map(|exchange| exchange.request(step.source())).transpose()?.flatten();
    Ok(request.and_then(|request| Raw::parse(&request).get("model").string()))
}

impl<'a> Chain<'a> {
    fn new(run: &'a Snapshot, run_id: String, time: SystemTime) -> Self {
        Self {
            run,
            run_id,
            parent: None,
            depth: 0,
            time,
            agent_name: String::new(),
            model: None,
            episode: None,
            calls: HashMap::new(),
            new_messages: Vec::new(),
        }
    }

    fn read_definition(&mut self, step: &Snapshot) -> Result<()> {
        match step.spec() {
            Ok(spec) => {
                self.model = Raw::parse(&spec.model).get("name").string();
                self.agent_name = spec.name;
            }
            Err(error) if error.has_kind(ErrorKind::Erased) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn start_episode(&self, first: &TimedEntry) -> Span {
        let name = format!("invoke_agent {}", self.agent_name);
        let span = match self.parent {
            Some(parent) => SpanBuilder::below(parent, &first.entry, &self.run_id, name),
            None => SpanBuilder::top(&self.run_id, &first.entry, name),
        };
        let start = first.commit_started.or(first.time).unwrap_or(self.time);
        span.agent(&self.agent_name).of_conversation(&self.run_id).during((start, start)).build()
    }

    /// The calls that a step answers, each with the model's id for it, its result, and whether it failed.
    fn take_answered_calls(&mut self, timed: &TimedEntry) -> Vec<(LogCall, String, String, bool)> {
        let entry = &timed.entry;
        let answered = match entry.role {
            Some(Role::Tool) => {
                let wanted = MessageView::parse(&entry.message).answered_call_id();
                self.calls.iter().filter(|(_, (_, id))| *id == wanted).map(|(call, _)| *call).min()
            }
            _ => entry.call.filter(|_| entry.kind == "result" || (entry.kind == "resolve" && entry.text.is_some())),
        };
        let mut results =
            Vec::from_iter(answered.map(|call| (call, entry.text.clone().unwrap_or_default(), entry.error)));
        // The kernel answers some calls itself. Its notes on an observed reply were never given.
        let notes = entry.notes.iter().filter(|_| entry.role.is_none());
        results.extend(notes.filter_map(|note| Some((note.call?, note.text.clone(), note.code.is_error()))));
        let with_call = |(id, result, has_failed)| {
            self.calls.remove(&id).map(|(call, provider_id)| (call, provider_id, result, has_failed))
        };
        results.into_iter().filter_map(with_call).collect()
    }
}
