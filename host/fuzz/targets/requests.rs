//! Whatever a client sends the proxy is refused, or is cut into JSON that can be matched and translated.
#![no_main]

mod support;

use reseal::kernel::Api;
use reseal_wire::{
    ClientRequest,
    json::Raw,
    matching::{self, format_of},
    translation,
};
use support::assert_json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for api in [Api::Chat, Api::Responses, Api::Anthropic, Api::Gemini] {
        if let Ok(body) = ClientRequest::whole(bytes) {
            _ = matching::whole_request(api, &body);
        }
        let format = format_of(api);
        let Ok(request) = format.parse_request(bytes) else { continue };
        assert_json(&request.envelope);
        let envelope = Raw::parse(&request.envelope);
        assert_json(&translation::to_chat_envelope(envelope).to_string());
        _ = (matching::continued_id(api, envelope), translation::system_prompt(envelope));
        for message in request.messages.into_iter().flat_map(|(_, message)| format.divide_message(message)) {
            assert_json(&message);
            _ = format.message_identity(&message);
            assert_json(&translation::for_display(&message));
        }
    }
});
