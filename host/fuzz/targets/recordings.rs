//! Whatever response the proxy records, it can send again as JSON, and as a stream that is recorded in turn.
#![no_main]

mod support;

use reseal::kernel::Api;
use reseal_wire::{Format, Framer, LiveReply, Purpose, Response, matching::format_of};
use support::assert_json;

const VALUE_BYTES_MAX: usize = 1 << 20;

fn record_stream(format: &dyn Format, stream: &[u8]) -> Option<Response> {
    let mut decoder = format.decoder(Purpose::Recording);
    let mut take = |value: &str| decoder.take(value, &mut LiveReply::default());
    let mut framer = Framer::for_events(VALUE_BYTES_MAX);
    let has_ended = framer.push(stream, &mut take).ok()?;
    if !has_ended {
        framer.finish(&mut take).ok()?;
    }
    decoder.into_response()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for format in [Api::Chat, Api::Responses, Api::Anthropic, Api::Gemini].map(format_of) {
        let whole = str::from_utf8(bytes).ok().and_then(|body| format.parse_response(body));
        if let Some(response) = &whole {
            assert_json(&format.emit_response(response));
            _ = record_stream(format, format.emit_stream(response, true).as_bytes());
        }
        if let Some(response) = record_stream(format, bytes) {
            assert_json(&response.message);
            assert_json(&format.emit_response(&response));
            let stream = format.emit_stream(&response, true);
            assert!(record_stream(format, stream.as_bytes()).is_some(), "a replay would send {stream}");
        }
    }
});
