//! What makes two messages the same.

use crate::{
    json::{self, Object, Raw},
    message::{self, CallView, MessageView, arguments_object},
};

pub(super) fn matching_key(message: MessageView<'_>) -> Object {
    let is_reply = message.raw().get("role").string().is_none_or(|role| role == "assistant");
    if !is_reply {
        return Object::without_nulls(message.raw());
    }
    let key = message::with_calls(message::text("assistant", &message.text()), message.calls().map(key_of_call));
    key.with("function_call", key_of_function(message.raw().get("function_call")))
}

fn key_of_call(call: CallView<'_>) -> Object {
    Object::new()
        .with_text("id", &call.id())
        .with("function", key_of_function(call.raw().get("function")))
        .with("custom", call.raw().get("custom"))
}

/// Clients parse the arguments and print them again, so only their value counts.
fn key_of_function(function: Raw<'_>) -> Object {
    let arguments = arguments_object(&function.get("arguments").string_or_json());
    Object::new().with("name", function.get("name")).with_text("arguments", &json::canonical(&arguments))
}
