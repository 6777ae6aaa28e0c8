//! Assembles a response from its events, and translates it into the form of Chat Completions.
//!
//! Deltas are only shown. The reply is made from whole items, since a stream repeats each item once it is done.

use std::collections::BTreeMap;

use reseal_kernel::Finish;

use super::{ORIGINAL_FORM, response};
use crate::{
    draft::Draft,
    failure::{Failure, expect_object},
    format::{Decoder, Response},
    json::{self, Object, Raw},
    message::{self, text_of_content},
    openai,
    stream::LiveReply,
};

/// A response while its events arrive.
#[derive(Default)]
pub(super) struct ResponseDecoder {
    /// The items that are done, by their index.
    items: BTreeMap<u64, String>,
    /// The response that the last event holds.
    ending: Option<Object>,
}

impl ResponseDecoder {
    /// The items of the whole response. Some servers leave them out of the last event, and others send them only there.
    fn output(&self, ending: &Object) -> String {
        let repeated = ending.get("output");
        if repeated.items().count() > self.items.len() { repeated.to_string() } else { json::list(self.items.values()) }
    }
}

/// What the items of a reply say.
#[derive(Default)]
struct Output {
    /// The messages that are not commentary.
    answer: Vec<String>,
    /// What the model says of its work before it has an answer.
    commentary: Vec<String>,
    thinking: Vec<String>,
    refusal: String,
    calls: Vec<Object>,
    /// Whether a message in the form of Chat Completions would lose something.
    needs_original: bool,
}

impl Output {
    fn read(items: Raw<'_>) -> Self {
        let mut output = Self::default();
        for item in items.items() {
            match item.get("type").text().as_str() {
                "message" => output.add_message(item),
                "function_call" => {
                    let arguments = item.get("arguments").string_or_json();
                    output.calls.push(message::call(&item.get("call_id").text(), &item.get("name").text(), &arguments));
                }
                "reasoning" => {
                    let parts = item.get("summary").items().chain(item.get("content").items());
                    output.thinking.extend(parts.map(|part| part.get("text").text()));
                    output.needs_original = true;
                }
                _ => output.needs_original = true,
            }
        }
        output
    }

    fn add_message(&mut self, item: Raw<'_>) {
        self.needs_original |= item.get("phase").exists();
        self.refusal.extend(item.get("content").items().map(|part| part.get("refusal").text()));
        let texts = if item.get("phase").text() == "commentary" { &mut self.commentary } else { &mut self.answer };
        texts.push(text_of_content(item.get("content")));
    }

    /// Commentary is the text of a reply that has no answer. Beside an answer it is kept as thinking.
    fn into_message(mut self) -> Object {
        let texts = if self.answer.is_empty() { &mut self.answer } else { &mut self.thinking };
        texts.append(&mut self.commentary);
        message::reply(&self.answer.join("\n\n"), &self.thinking.join("\n\n"), &self.calls)
    }
}

fn finish_of(ending: &Object, output: &Output) -> Result<Finish, Failure> {
    let is_only_commentary = output.answer.is_empty() && output.calls.is_empty() && !output.commentary.is_empty();
    let reason = ending.get("incomplete_details").get("reason").text();
    match ending.get("status").text().as_str() {
        _ if !output.refusal.is_empty() => Err(Failure::Lasting(format!("the model refused: {}", output.refusal))),
        "completed" | "" if is_only_commentary => Ok(Finish::Pause),
        "completed" | "" => Ok(Finish::Stop),
        "incomplete" if reason == "max_output_tokens" => Ok(Finish::Length),
        "failed" => Err(Failure::transient("the response failed, and gave no reason")),
        status => Err(Failure::stopped(if reason.is_empty() { status } else { &reason })),
    }
}

impl Decoder for ResponseDecoder {
    fn take(&mut self, value: &str, live: &mut LiveReply<'_>) -> Result<bool, Failure> {
        let event = expect_object(value)?;
        let delta = event.get("delta");
        match event.get("type").text().as_str() {
            "response.output_text.delta" => live.text(&delta.text()),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => live.thinking(&delta.text()),
            "response.output_item.done" => {
                let index = event.get("output_index").count().unwrap_or(self.items.len() as u64);
                // Counted, or an endless stream of items would never pass the limit on a reply's size.
                live.count(event.get("item").get("type"));
                live.count(event.get("item").get("encrypted_content"));
                self.items.insert(index, event.get("item").to_string());
            }
            ending @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let response = expect_object(event.get("response").json().unwrap_or("{}"))?;
                let status = response.get("status").string();
                let status = status.as_deref().unwrap_or(ending.trim_start_matches("response."));
                self.ending = Some(Object::from(response).with_text("status", status));
            }
            "error" => return Err(Failure::classify(None, value)),
            // A response that was not streamed.
            _ if event.get("output").is_list() => self.ending = Some(event.into()),
            _ if event.get("choices").exists() => {
                return Err(Failure::Lasting(
                    "it answered in the form of Chat Completions; check provider in [model]".into(),
                ));
            }
            // The arguments of calls, and events that the API may add.
            _ => live.count(delta),
        }
        Ok(self.looks_whole())
    }

    fn looks_whole(&self) -> bool {
        self.ending.is_some()
    }

    fn into_draft(self: Box<Self>) -> Result<Draft, Failure> {
        let ending = self.ending.as_ref().ok_or_else(Failure::ended_early)?;
        let items = json::minify(&self.output(ending)).map_err(Failure::transient)?;
        let output = Output::read(Raw::parse(&items));
        Ok(Draft {
            finish: finish_of(ending, &output)?,
            original: output.needs_original.then(|| Object::new().with(ORIGINAL_FORM, &items)),
            message: output.into_message(),
            usage: openai::usage(Raw::parse(&Object::new().with("usage", ending.get("usage")).to_string())),
            completion_tokens: None,
        })
    }

    fn into_response(self: Box<Self>) -> Option<Response> {
        let ending = self.ending.as_ref()?;
        response::parse(&ending.clone().with("output", self.output(ending)).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draft(events: &[&str]) -> Result<Draft, Failure> {
        let mut decoder = Box::<ResponseDecoder>::default();
        for event in events {
            decoder.take(event, &mut LiveReply::default())?;
        }
        decoder.into_draft()
    }

    fn said(phase: &str, text: &str) -> String {
        format!(r#"{{"type":"message","phase":"{phase}","content":[{{"type":"output_text","text":"{text}"}}]}}"#)
    }

    #[test]
    fn commentary_is_never_the_answer() {
        let both = format!(r#"{{"output":[{},{}]}}"#, said("commentary", "Counting."), said("final_answer", "12"));
        let message = draft(&[&both]).unwrap().message;
        assert_eq!([message.get("content").text(), message.get("reasoning_content").text()], ["12", "Counting."]);
        let alone = format!(r#"{{"output":[{}]}}"#, said("commentary", "Counting."));
        assert_eq!(draft(&[&alone]).unwrap().finish, Finish::Pause);
    }

    #[test]
    fn an_item_that_is_done_counts_even_if_the_last_event_leaves_it_out() {
        let done =
            format!(r#"{{"type":"response.output_item.done","output_index":0,"item":{}}}"#, said("final_answer", "12"));
        assert_eq!(draft(&[&done]).unwrap_err(), Failure::ended_early());
        let reply = draft(&[&done, r#"{"type":"response.completed","response":{"output":[]}}"#]).unwrap();
        assert_eq!(reply.message.get("content").text(), "12");
    }

    #[test]
    fn only_the_token_limit_leaves_an_incomplete_reply_to_seal() {
        let incomplete = |reason: &str| {
            draft(&[&format!(
                r#"{{"type":"response.incomplete","response":{{"incomplete_details":{{"reason":"{reason}"}}}}}}"#
            )])
        };
        assert_eq!(incomplete("max_output_tokens").unwrap().finish, Finish::Length);
        assert!(matches!(incomplete("content_filter"), Err(Failure::Lasting(why)) if why.contains("content_filter")));
    }

    #[test]
    fn a_failure_and_a_refusal_are_no_reply() {
        let failed = r#"{"type":"response.failed","response":{"error":{"code":"server_error","message":"Oops"}}}"#;
        assert_eq!(draft(&[failed]).unwrap_err(), Failure::transient("Oops"));
        let refused = r#"{"output":[{"type":"message","content":[{"type":"refusal","refusal":"No"}]}]}"#;
        assert_eq!(draft(&[refused]).unwrap_err(), Failure::Lasting("the model refused: No".into()));
    }
}
