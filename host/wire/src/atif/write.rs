//! Writes a trajectory, one step of a run at a time.

use std::fmt::Display;

use reseal_kernel::{CallId, Cid, Usage};

use super::{EXTRAS, OBSERVATION_EXTRAS};
use crate::{
    content::{self, FilePart},
    json::{self, Object, Quoted, Raw},
    message::{MessageView, arguments_object},
};

const VERSION: &str = "ATIF-v1.7";

/// The checkpoint that a part of a trajectory comes from. It is written in that part's `extra`.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// The step's number in its run.
    pub step: u64,
    /// The checkpoint.
    pub root: Cid,
}

impl Origin {
    fn add_to(self, object: Object) -> Object {
        let extra = Object::from(object.get("extra")).with("step", self.step).with_text("root", &self.root.to_string());
        object.with("extra", extra)
    }
}

/// Who a step is from.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// The system prompt, or the host.
    System,
    /// A person.
    User,
    /// The model.
    Agent,
}

/// What a trajectory says of its agent.
#[derive(Clone, Copy, Debug)]
pub struct AgentInfo<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its version.
    pub version: &'a str,
    /// Its model's name, as a JSON string.
    pub model_name: Raw<'a>,
    /// Its tools, each in OpenAI's form.
    pub tools: &'a [String],
    /// The envelope of an imported conversation, whose own members are written back.
    pub imported_envelope: Raw<'a>,
}

/// Makes a call, for [`TrajectoryWriter::add_reply`].
pub fn call(id: &str, name: &str, arguments: &str) -> Object {
    let arguments = arguments_object(arguments);
    Object::new().with_text("tool_call_id", id).with_text("function_name", name).with("arguments", arguments)
}

struct Step {
    members: Object,
    /// The ids of its calls, as its results name them.
    call_ids: Vec<String>,
    results: Vec<Object>,
}

/// The steps of a trajectory so far.
#[derive(Default)]
pub struct TrajectoryWriter {
    steps: Vec<Step>,
}

impl TrajectoryWriter {
    /// Adds a step that holds only text.
    pub fn add_text(&mut self, origin: Origin, source: Source, text: &str) {
        self.add_step(origin, source, Quoted(text), Object::new());
    }

    /// Adds a person's message, with its files.
    pub fn add_input(&mut self, origin: Origin, text: &str, files: &[FilePart]) {
        self.add_step(origin, Source::User, with_files(text, files), Object::new());
    }

    /// Adds a reply of a run's own model.
    pub fn add_reply(
        &mut self,
        origin: Origin,
        text: &str,
        thinking: Option<&str>,
        calls: &[Object],
        usage: Option<Usage>,
    ) {
        let mut members = with_thinking_and_calls(Object::new(), thinking, calls);
        if let Some(usage) = usage {
            let metrics = Object::new().with("prompt_tokens", usage.input).with("completion_tokens", usage.output);
            members.set("metrics", metrics);
        }
        self.add_step(origin, Source::Agent, Quoted(text), members);
    }

    /// Adds a result to the step that made the call, or else to the latest step.
    pub fn add_result(&mut self, origin: Origin, call_id: &str, text: &str, files: &[FilePart]) {
        self.add_observation(origin, call_id, Object::new().with("content", with_files(text, files)));
    }

    /// Adds a message of someone else's conversation.
    pub fn add_message(&mut self, origin: Origin, message: MessageView<'_>) {
        let observation_extras = message.raw().get(OBSERVATION_EXTRAS);
        let extras = Object::from(message.raw().get(EXTRAS).or(observation_extras));
        if message.is_result() || observation_extras.exists() {
            self.add_observation(origin, &message.answered_call_id(), extras.with("content", content_of(message)));
            return;
        }

        let mut calls = Vec::new();
        for (index, recorded) in (0..).zip(message.calls()) {
            let mut id = recorded.id();
            if id.is_empty() {
                id = CallId { step: origin.step, index }.to_string();
            }
            let mut written = call(&id, &recorded.name(), &recorded.arguments());
            written.extend(recorded.raw().get(EXTRAS));
            calls.push(written);
        }
        let (source, thinking) = match message.role_name().as_str() {
            "assistant" => (Source::Agent, message.thinking()),
            "user" => (Source::User, None),
            _ => (Source::System, None),
        };
        self.add_step(
            origin,
            source,
            content_of(message),
            with_thinking_and_calls(extras, thinking.as_deref(), &calls),
        );
    }

    fn add_step(&mut self, origin: Origin, source: Source, content: impl Display, other_members: Object) {
        let source = match source {
            Source::System => "system",
            Source::User => "user",
            Source::Agent => "agent",
        };
        let mut members =
            Object::new().with("step_id", self.steps.len() + 1).with_text("source", source).with("message", content);
        members.merge(other_members);
        let call_ids = members.get("tool_calls").items().map(|call| call.get("tool_call_id").text()).collect();
        self.steps.push(Step { members: origin.add_to(members), call_ids, results: Vec::new() });
    }

    fn add_observation(&mut self, origin: Origin, call_id: &str, mut result: Object) {
        if self.steps.is_empty() {
            self.add_text(origin, Source::System, "");
        }
        // The format lets a result name only a call of its own step.
        let owner = self.steps.iter().rposition(|step| step.call_ids.iter().any(|id| id == call_id));
        if owner.is_some() {
            result.set("source_call_id", Quoted(call_id));
        }
        let index = owner.unwrap_or(self.steps.len() - 1);
        self.steps[index].results.push(origin.add_to(result));
    }

    /// The whole trajectory, for a run whose head is `head`.
    pub fn finish(self, head: Origin, agent: AgentInfo<'_>) -> String {
        let imported = agent.imported_envelope.get(EXTRAS);
        let mut described = Object::new().with_text("name", agent.name).with_text("version", agent.version);
        if agent.model_name.exists() {
            described.set("model_name", agent.model_name);
        }
        described.extend(imported.get("agent"));
        if !agent.tools.is_empty() {
            described.set("tool_definitions", json::list(agent.tools));
        }

        let mut trajectory =
            Object::new().with_text("schema_version", VERSION).with_text("session_id", &head.root.to_string());
        trajectory.extend(imported);
        // An imported trajectory keeps its session, but is written in this version.
        let trajectory = trajectory
            .with_text("schema_version", VERSION)
            .with("agent", described)
            .with("steps", json::list(self.steps.into_iter().map(Step::into_object)));
        head.add_to(trajectory).to_string()
    }
}

impl Step {
    fn into_object(self) -> Object {
        if self.results.is_empty() {
            return self.members;
        }
        self.members.with("observation", Object::new().with("results", json::list(self.results)))
    }
}

fn with_thinking_and_calls(mut members: Object, thinking: Option<&str>, calls: &[Object]) -> Object {
    if let Some(thinking) = thinking {
        members.set("reasoning_content", Quoted(thinking));
    }
    if !calls.is_empty() {
        members.set("tool_calls", json::list(calls));
    }
    members
}

/// The format has a part only for images, whose `path` may be a URL. Any other file is named in a text.
fn file_part(file: &FilePart) -> Object {
    if !file.is_image() {
        return content::text_part(&format!("[attached: {}]", file.description()));
    }
    let source = Object::new().with_text("media_type", &file.media_type).with_text("path", &file.url());
    Object::new().with_text("type", "image").with("source", source)
}

fn with_files(text: &str, files: &[FilePart]) -> String {
    content::with_parts(text, &files.iter().map(file_part).collect::<Vec<_>>())
}

/// The content of someone else's message: its text, or its parts in their order if it has files.
fn content_of(message: MessageView<'_>) -> String {
    if content::files(message.content()).next().is_none() {
        return Quoted(&message.text()).to_string();
    }
    json::list(content::pieces(message.content()).iter().map(|piece| match piece {
        content::Piece::Text(text) => content::text_part(text),
        content::Piece::File(file) => file_part(file),
    }))
}
