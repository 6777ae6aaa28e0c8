//! Reads a whole response, and writes one again, whole or as a stream.

use crate::{
    format::Response,
    json::{self, Object, Quoted, Raw},
};

/// The items of one reply, as one message.
pub(super) fn reply_message(items: impl std::fmt::Display) -> String {
    Object::new().with_text("role", "assistant").with("output", items).to_string()
}

pub(super) fn parse(body: &str) -> Option<Response> {
    let text = json::minify_body(body)?;
    let whole = Raw::parse(&text);
    let output = whole.get("output");
    let envelope = Object::from(whole).with("output", "null");
    output.is_list().then(|| Response { message: reply_message(output), envelope: envelope.to_string() })
}

pub(super) fn emit_whole(response: &Response) -> String {
    let output = Raw::parse(&response.message).get("output");
    Object::from(Raw::parse(&response.envelope)).with("output", output).to_string()
}

/// Clients build a reply from different events, so each text is sent as one delta and then in every event that repeats it.
pub(super) fn emit_stream(response: &Response) -> String {
    let envelope = Raw::parse(&response.envelope);
    let start = Object::from(envelope).with("output", "[]").with_text("status", "in_progress").without(&["usage"]);
    let mut events = Events::default();
    events.add("created", Object::new().with("response", start));
    for (index, item) in Raw::parse(&response.message).get("output").items().enumerate() {
        events.add_item(index, item);
    }
    let status = envelope.get("status").string().filter(|status| ["incomplete", "failed"].contains(&status.as_str()));
    events.add(status.as_deref().unwrap_or("completed"), Object::new().with("response", emit_whole(response)));
    events.text
}

#[derive(Default)]
struct Events {
    text: String,
    count: u64,
}

impl Events {
    fn add(&mut self, name: &str, members: Object) {
        let name = format!("response.{name}");
        let mut data = Object::new().with_text("type", &name).with("sequence_number", self.count);
        data.merge(members);
        self.text += &format!("event: {name}\ndata: {data}\n\n");
        self.count += 1;
    }

    fn add_item(&mut self, index: usize, item: Raw<'_>) {
        let item_type = item.get("type").text();
        let mut start = Object::from(item);
        match item_type.as_str() {
            "message" => start.set("content", "[]"),
            "reasoning" => start.set("summary", "[]"),
            "function_call" => start.set("arguments", Quoted("")),
            _ => {}
        }
        let indexed = Object::new().with("output_index", index);
        self.add("output_item.added", indexed.clone().with("item", start));

        let place = indexed.clone().with_text("item_id", &item.get("id").text());
        if item_type == "message" {
            for (index, part) in item.get("content").items().enumerate() {
                self.add_content_part(place.clone().with("content_index", index), part);
            }
        }
        for (index, part) in item.get("summary").items().enumerate() {
            self.add_summary_part(place.clone().with("summary_index", index), part);
        }
        if item_type == "function_call" {
            self.add_text("function_call_arguments", &place, "arguments", item);
        }
        self.add("output_item.done", indexed.with("item", item));
    }

    fn add_content_part(&mut self, place: Object, part: Raw<'_>) {
        let is_refusal = part.get("refusal").exists();
        let key = if is_refusal { "refusal" } else { "text" };
        self.add("content_part.added", place.clone().with("part", Object::from(part).with_text(key, "")));
        if is_refusal {
            self.add_text("refusal", &place, key, part);
        } else {
            self.add_text("output_text", &place.clone().with("logprobs", "[]"), key, part);
        }
        self.add("content_part.done", place.with("part", part));
    }

    fn add_summary_part(&mut self, place: Object, part: Raw<'_>) {
        self.add("reasoning_summary_part.added", place.clone().with("part", Object::from(part).with_text("text", "")));
        self.add_text("reasoning_summary_text", &place, "text", part);
        self.add("reasoning_summary_part.done", place.with("part", part));
    }

    /// Sends the text at `key` of `holder` as a delta, and then as done.
    fn add_text(&mut self, name: &str, place: &Object, key: &str, holder: Raw<'_>) {
        self.add(&format!("{name}.delta"), place.clone().with("delta", holder.get(key)));
        self.add(&format!("{name}.done"), place.clone().with(key, holder.get(key)));
    }
}
