//! Whatever a provider sends is an error, or a reply that the kernel can read.
#![no_main]

use reseal::{Wire, kernel::Reply};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for reply in [Wire::OpenAi, Wire::Anthropic, Wire::Ollama, Wire::Responses, Wire::Gemini]
        .iter()
        .filter_map(|wire| wire.read_reply(bytes).ok())
    {
        assert!(Reply::parse(&reply.message).is_ok(), "{reply:?}");
    }
});
