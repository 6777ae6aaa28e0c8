//! Reads a server's messages before the MCP library does.
//!
//! The library parses each message into strict types, and drops one that does not fit, which leaves its request
//! waiting. So the answers that matter are rewritten here into a form that always fits:
//!
//! - The answer to `initialize` keeps only the revision, and whether the server has tools.
//! - A list of tools keeps only each tool's name, description and schema.
//! - The result of a call is wrapped whole, as the one text of another result. `outcome` reads it from there.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};

use regex_lite::Regex;
use reseal_wire::{
    content::text_part,
    json::{self, Object, Raw},
};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ErrorCode, JsonRpcMessage, ServerJsonRpcMessage};
use serde_json::Value;

use super::lenient_json::Lenient;

/// The key in a result's `_meta` that marks it as wrapped. Its value says whether characters were replaced.
pub(super) const WRAPPED: &str = "reseal/wrapped";
/// A message starts with one of these keys.
const FIRST_KEYS: [&str; 6] = [r#""jsonrpc""#, r#""id""#, r#""result""#, r#""error""#, r#""method""#, r#""params""#];
const FIRST_REVISION: &str = "2024-11-05";

/// The requests whose answers are rewritten.
#[derive(Clone, Copy, PartialEq)]
enum RequestKind {
    Initialize,
    List,
    Call,
}

fn id_and_kind_of(message: &ClientJsonRpcMessage) -> Option<(Value, RequestKind)> {
    let JsonRpcMessage::Request(request) = message else { return None };
    let kind = match request.request {
        ClientRequest::InitializeRequest(_) => RequestKind::Initialize,
        ClientRequest::ListToolsRequest(_) => RequestKind::List,
        ClientRequest::CallToolRequest(_) => RequestKind::Call,
        _ => return None,
    };
    Some((serde_json::to_value(&request.id).ok()?, kind))
}

#[derive(Default)]
struct State {
    /// The requests that have no answer yet, by the text of their ids.
    pending: HashMap<String, (Value, RequestKind)>,
    /// The name of every tool that the server has listed.
    listed_names: Vec<String>,
    /// The cursors of that listing.
    cursors: HashSet<String>,
}

/// The incoming side of one connection. Its clones share their state.
#[derive(Clone, Default)]
pub(super) struct Inbox(Arc<Mutex<State>>);

impl Inbox {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a message that is about to be sent. Returns whether its answer will be rewritten.
    pub(super) fn expect_answer_to(&self, message: &ClientJsonRpcMessage) -> bool {
        let Some((id, kind)) = id_and_kind_of(message) else { return false };
        self.state().pending.insert(Raw::parse(&id.to_string()).string_or_json(), (id, kind));
        true
    }

    /// The names of the tools that have been listed since this was last called, even those that the library dropped.
    pub(super) fn take_listed_names(&self) -> Vec<String> {
        let mut state = self.state();
        state.cursors.clear();
        std::mem::take(&mut state.listed_names)
    }

    /// Parses a message. `None` if it is none, such as a line of a log.
    pub(super) fn read(&self, bytes: &[u8]) -> Option<ServerJsonRpcMessage> {
        serde_json::from_str(&self.rewrite(bytes)).ok()
    }

    /// The JSON of a message, in a form that the library can read if it is an answer that was expected.
    pub(super) fn rewrite(&self, bytes: &[u8]) -> String {
        let Lenient { json, has_replacements } = Lenient::read(message_in(bytes));
        let message = Raw::parse(&json);
        let is_answer = message.members().any(|(key, _)| key == "result" || key == "error");
        let id = if is_answer { Some(message.get("id").string_or_json()) } else { id_of_broken_answer(message, &json) };
        let Some((id, kind)) = id.and_then(|id| self.state().pending.remove(&id)) else { return json };

        let answer = Object::new().with_text("jsonrpc", "2.0").with("id", id);
        let result = message.get("result");
        let rewritten = match kind {
            _ if !is_answer => answer.with("error", error_object(Raw::parse(r#""its answer is not valid JSON""#))),
            _ if message.get("error").exists() => answer.with("error", error_object(message.get("error"))),
            RequestKind::Initialize => answer.with("result", plain_initialize_result(result)),
            RequestKind::List => answer.with("result", self.list_of_tools(result)),
            RequestKind::Call => answer.with("result", wrapped(result, has_replacements)),
        };
        rewritten.to_string()
    }

    fn list_of_tools(&self, result: Raw<'_>) -> Object {
        let mut state = self.state();
        let mut tools: Vec<Object> = result.get("tools").items().map(plain_tool).collect();
        let mut cursor = Some(result.get("nextCursor")).filter(|cursor| cursor.exists()).map(Raw::string_or_json);
        // Some servers end every page with an empty cursor, and answer that with the same page.
        if cursor.take_if(|cursor| !state.cursors.insert(cursor.clone())).is_some() {
            let known: HashSet<&String> = state.listed_names.iter().collect();
            tools.retain(|tool| !known.contains(&tool.get("name").text()));
        }
        state.listed_names.extend(tools.iter().map(|tool| tool.get("name").text()));
        let list = Object::new().with("tools", json::list(tools));
        match cursor {
            Some(cursor) => list.with_text("nextCursor", &cursor),
            None => list,
        }
    }
}

/// The message in a line, without a banner that lacks its line break, or the brackets of a batch of one.
fn message_in(line: &[u8]) -> &[u8] {
    let line = line.trim_ascii();
    let opens_message = |rest: &&[u8]| {
        let first_member = rest.strip_prefix(b"{").unwrap_or_default().trim_ascii_start();
        FIRST_KEYS.iter().any(|key| first_member.starts_with(key.as_bytes()))
    };
    let message = (0..line.len()).map(|start| &line[start..]).find(opens_message).unwrap_or(line);
    message.strip_suffix(b"]").filter(|_| line.starts_with(b"[")).unwrap_or(message)
}

fn plain_initialize_result(result: Raw<'_>) -> Object {
    // Drafts from before the first revision have the same tools.
    let revision = result.get("protocolVersion").text().max(FIRST_REVISION.into());
    let has_tools = result.get("capabilities").get("tools").json().is_some_and(|tools| tools != "false");
    Object::new()
        .with_text("protocolVersion", &revision)
        .with("capabilities", if has_tools { r#"{"tools":{}}"# } else { "{}" })
        .with("serverInfo", r#"{"name":"","version":""}"#)
}

/// The id of a message that starts as an answer does, and is not JSON.
fn id_of_broken_answer(message: Raw<'_>, text: &str) -> Option<String> {
    static START: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"^\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"id":\s*(\d+),\s*"(?:result|error|jsonrpc)""#).ok()
    });
    let found = START.as_ref()?.captures(text).filter(|_| !message.exists())?;
    Some(found[1].into())
}

/// An error without a code is taken as an internal one, which does not show whether a tool ran.
fn error_object(error: Raw<'_>) -> Object {
    let code = error.get("code").string_or_json().parse().unwrap_or(ErrorCode::INTERNAL_ERROR.0);
    let mut message = error.get("message").or(error).string_or_json();
    if error.get("message").exists() && !error.get("data").is_blank() {
        message = format!("{message} ({})", error.get("data").string_or_json());
    }
    Object::new().with("code", code).with_text("message", &message)
}

fn plain_tool(tool: Raw<'_>) -> Object {
    // Some servers send the schema as a string, or under the name that a model's API has for it.
    let schema = tool.get("inputSchema").or(tool.get("input_schema")).or(tool.get("parameters")).string_or_json();
    // It is tried as deep inside a message as it will be, since the parser limits nesting.
    let is_readable =
        serde_json::from_str::<Value>(&format!("[[[[{schema}]]]]")).is_ok() && Raw::parse(&schema).is_object();
    Object::new()
        .with_text("name", &tool.get("name").string_or_json())
        .with_text("description", &tool.get("description").string_or_json())
        .with("inputSchema", if is_readable { &schema } else { r#"{"type":"object"}"# })
}

fn wrapped(result: Raw<'_>, has_replacements: bool) -> Object {
    let result_type = result.get("resultType").string();
    if result_type.is_some_and(|name| name != "complete") {
        return result.into();
    }
    Object::new()
        .with("content", json::list([text_part(&result.to_string())]))
        .with("_meta", Object::new().with(WRAPPED, has_replacements))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer_to(method: &str, sent: &str) -> Value {
        let inbox = Inbox::default();
        let client = json!({"name": "c", "version": "1"});
        let params = json!({"name": "t", "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        let request = json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params});
        assert!(inbox.expect_answer_to(&serde_json::from_value(request).unwrap()));
        serde_json::to_value(inbox.read(sent.as_bytes())).unwrap()
    }

    #[test]
    fn a_tool_gets_a_schema_whatever_it_was_listed_with() {
        let sent = r#"Ready.{"id":"7","result":{"tools":[{"name":"a","annotations":5},{"name":"b","inputSchema":"{\"x\":1}"}]}}"#;
        let tools = &answer_to("tools/list", sent)["result"]["tools"];
        assert_eq!(
            [&tools[0]["inputSchema"], &tools[1]["inputSchema"]],
            [&json!({"type": "object"}), &json!({"x": 1})]
        );
    }

    #[test]
    fn an_odd_greeting_is_made_plain() {
        let sent = r#"{"id":7,"result":{"protocolVersion":"2024-10-07","capabilities":{"tools":[]}}}"#;
        let result = &answer_to("initialize", sent)["result"];
        assert_eq!(
            [&result["protocolVersion"], &result["capabilities"]],
            [&json!("2024-11-05"), &json!({"tools": {}})]
        );
    }

    #[test]
    fn an_answer_is_found_after_braces_in_a_banner_and_in_a_batch() {
        let error = r#"{"id":7,"error":{"code":-32602,"message":"No","data":{"field":"a"}}}"#;
        for sent in [format!("args {{'a': 1}}{error}"), format!("[{error}]\n")] {
            assert_eq!(answer_to("tools/call", &sent)["error"]["message"], r#"No ({"field":"a"})"#, "{sent}");
        }
    }

    #[test]
    fn a_listing_ends_when_its_cursor_repeats() {
        let inbox = Inbox::default();
        let page = r#"{"tools":[{"name":"a"}],"nextCursor":""}"#;
        assert!(inbox.list_of_tools(Raw::parse(page)).get("nextCursor").exists());
        assert_eq!(inbox.list_of_tools(Raw::parse(page)).to_string(), r#"{"tools":[]}"#);
    }

    #[test]
    fn a_broken_answer_ends_its_call_with_an_error_that_proves_nothing() {
        for sent in [r#"{"jsonrpc": "2.0", "id": 7, "result": {"content": ["#, r#"{"id":7,"error":"No"}"#] {
            assert_eq!(answer_to("tools/call", sent)["error"]["code"], ErrorCode::INTERNAL_ERROR.0, "{sent}");
        }
    }

    #[test]
    fn a_request_of_the_servers_is_not_taken_for_an_answer() {
        assert_eq!(answer_to("tools/call", r#"{"jsonrpc":"2.0","id":7,"method":"ping"}"#)["method"], "ping");
    }
}
