//! The Agent Trajectory Interchange Format. What OpenAI's form has no place for rides under an `atif` key.

use reseal_kernel::Cid;

use crate::{
    Conversation, LogEntry, Result, Snapshot,
    json::{self, Object, Quoted, Raw},
};

const VERSION: &str = "ATIF-v1.7";

fn without(object: Raw<'_>, keys: &[&str]) -> Object {
    let mut rest = Object::from(object);
    rest.retain(|key| !keys.contains(&key));
    rest
}

fn keeping(message: Object, rest: Object) -> Object {
    if rest.is_empty() { message } else { message.with("atif", rest) }
}

pub(crate) fn read(trajectory: Raw<'_>) -> Result<Conversation, String> {
    let mut messages = Vec::new();
    for (number, step) in (1..).zip(trajectory.get("steps").items()) {
        let role = match step.get("source").text().as_str() {
            "agent" => "assistant",
            "user" => "user",
            "system" => "system",
            _ => return Err(format!("has a step, number {number}, whose source is not system, user or agent")),
        };
        let mut message = Object::new().with_text("role", role).with("content", step.get("message"));
        if step.get("reasoning_content").exists() {
            message.set("reasoning_content", step.get("reasoning_content"));
        }
        let call = |call: Raw<'_>| {
            let whole = json::tool_call(
                &call.get("tool_call_id").text(),
                &call.get("function_name").text(),
                &call.get("arguments").string_or_json(),
            );
            keeping(whole, without(call, &["tool_call_id", "function_name", "arguments"]))
        };
        if step.get("tool_calls").items().next().is_some() {
            message.set("tool_calls", json::list(step.get("tool_calls").items().map(call)));
        }
        messages.push(keeping(
            message,
            without(step, &["step_id", "source", "message", "reasoning_content", "tool_calls", "observation"]),
        ));
        messages.extend(step.get("observation").get("results").items().map(|result| {
            let id = result.get("source_call_id");
            let rest = without(result, &["source_call_id", "content"]);
            let content = result.get("content").json().unwrap_or("\"\"");
            match id.exists() {
                true => keeping(
                    Object::new().with_text("role", "tool").with("tool_call_id", id).with("content", content),
                    rest,
                ),
                false => {
                    Object::new().with_text("role", "user").with("content", content).with("atif_observation", rest)
                }
            }
        }));
    }
    let (agent, mut envelope) = (trajectory.get("agent"), Object::new().with("messages", "[]"));
    if agent.get("tool_definitions").exists() {
        envelope.set("tools", agent.get("tool_definitions"));
    }
    envelope.set("atif", without(trajectory, &["steps"]).with("agent", without(agent, &["tool_definitions"])));
    Ok(Conversation { envelope, messages: messages.iter().map(Object::to_string).collect() })
}

struct Step {
    fields: Object,
    /// The ids of its calls, as its results name them.
    calls: Vec<String>,
    results: Vec<Object>,
}

#[derive(Default)]
struct Steps(Vec<Step>);

fn with_root(object: Object, step: u64, root: Cid) -> Object {
    let extra = Object::from(object.get("extra")).with("step", step).with_text("root", &root.to_string());
    object.with("extra", extra)
}

fn call(id: &str, name: &str, arguments: &str) -> Object {
    let arguments = json::arguments_object(arguments);
    Object::new().with_text("tool_call_id", id).with_text("function_name", name).with("arguments", arguments)
}

impl Steps {
    fn push(&mut self, entry: &LogEntry, source: &str, message: impl std::fmt::Display, rest: Object) {
        let mut fields =
            Object::new().with("step_id", self.0.len() + 1).with_text("source", source).with("message", message);
        fields.extend(Raw::parse(&rest.to_string()));
        let calls = fields.get("tool_calls").items().map(|call| call.get("tool_call_id").text()).collect();
        self.0.push(Step { fields: with_root(fields, entry.step, entry.root), calls, results: Vec::new() });
    }

    /// A result may name only a call of its own step.
    fn observe(&mut self, entry: &LogEntry, id: &str, mut result: Object) {
        if self.0.is_empty() {
            self.push(entry, "system", "\"\"", Object::new());
        }
        let owner = self.0.iter().rposition(|step| step.calls.iter().any(|call| call == id));
        if owner.is_some() {
            result.set("source_call_id", Quoted(id));
        }
        let at = owner.unwrap_or(self.0.len() - 1);
        self.0[at].results.push(with_root(result, entry.step, entry.root));
    }

    fn add_observed(&mut self, entry: &LogEntry, message: Raw<'_>) {
        let (role, text) = (message.get("role").text(), message.get("content").content_text());
        let mut rest = Object::from(message.get("atif").or(message.get("atif_observation")));
        if role == "tool" || message.get("atif_observation").exists() {
            return self.observe(entry, &message.get("tool_call_id").text(), rest.with_text("content", &text));
        }
        if let Some(thinking) = entry.thinking.as_ref().filter(|_| role == "assistant") {
            rest.set("reasoning_content", Quoted(thinking));
        }
        let calls = message.get("tool_calls").items().zip(&entry.calls).map(|(recorded, logged)| {
            let id = recorded.get("id").string().filter(|id| !id.is_empty()).unwrap_or(logged.id.to_string());
            let mut whole = call(&id, &logged.name, &logged.arguments);
            whole.extend(recorded.get("atif"));
            whole
        });
        if !entry.calls.is_empty() {
            rest.set("tool_calls", json::list(calls));
        }
        let source = match role.as_str() {
            "assistant" => "agent",
            "user" => "user",
            _ => "system",
        };
        self.push(entry, source, Quoted(&text), rest);
    }

    fn add(&mut self, entry: &LogEntry) {
        let text = entry.text.as_deref().unwrap_or_default();
        let content = |text: &str| Object::new().with_text("content", text);
        match (entry.kind, entry.call) {
            ("observed", _) => return self.add_observed(entry, Raw::parse(&entry.message)),
            ("start", _) if text.is_empty() => {}
            ("start", _) => self.push(entry, "system", Quoted(text), Object::new()),
            ("input", _) => self.push(entry, "user", Quoted(text), Object::new()),
            ("reply", _) => {
                let mut rest = Object::new();
                entry.thinking.iter().for_each(|thinking| rest.set("reasoning_content", Quoted(thinking)));
                if !entry.calls.is_empty() {
                    rest.set(
                        "tool_calls",
                        json::list(entry.calls.iter().map(|it| call(&it.id.to_string(), &it.name, &it.arguments))),
                    );
                }
                if let Some(usage) = entry.usage {
                    rest.set(
                        "metrics",
                        Object::new().with("prompt_tokens", usage.input).with("completion_tokens", usage.output),
                    );
                }
                self.push(entry, "agent", Quoted(text), rest);
            }
            ("result" | "resolve", Some(call)) if entry.text.is_some() => {
                self.observe(entry, &call.to_string(), content(text))
            }
            ("result", _) => {}
            ("deny", Some(call)) => self.observe(entry, &call.to_string(), content(format!("Denied. {text}").trim())),
            (kind, call) => {
                let call = call.map_or(String::new(), |call| format!(" {call}"));
                self.push(entry, "system", Quoted(format!("[{kind}{call}] {text}").trim()), Object::new());
            }
        }
        for note in &entry.notes {
            self.observe(entry, &note.call.map_or(String::new(), |call| call.to_string()), content(&note.text));
        }
    }
}

impl Snapshot {
    /// The chain as an ATIF trajectory, with each step's root in its `extra`.
    pub fn to_atif(&self) -> Result<String> {
        let mut steps = Steps::default();
        for entry in self.log(0)? {
            steps.add(&entry?);
        }
        let spec = self.spec()?;
        let imported = spec.observed.as_deref().map(Raw::parse).unwrap_or_default().get("atif");
        let name = if spec.name.is_empty() { "reseal" } else { &spec.name };
        let mut agent = Object::new().with_text("name", name).with_text("version", env!("CARGO_PKG_VERSION"));
        Raw::parse(&spec.model).get("name").json().into_iter().for_each(|model| agent.set("model_name", model));
        agent.extend(imported.get("agent"));
        let tools = self.context()?.tools;
        if !tools.is_empty() {
            agent.set("tool_definitions", json::list(tools));
        }
        let mut trajectory =
            Object::new().with_text("schema_version", VERSION).with_text("session_id", &self.root.to_string());
        trajectory.extend(imported);
        let whole = |step: Step| match step.results.is_empty() {
            true => step.fields,
            false => step.fields.with("observation", Object::new().with("results", json::list(step.results))),
        };
        let trajectory = trajectory
            .with_text("schema_version", VERSION)
            .with("agent", agent)
            .with("steps", json::list(steps.0.into_iter().map(whole)));
        Ok(with_root(trajectory, self.checkpoint()?.step, self.root).to_string())
    }
}
