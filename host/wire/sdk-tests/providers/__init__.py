"""One module for each provider's API. They all define the same names:

name, base_path                  `provider` in an agent file, and the path of its `base_url`
check_request(body)              fails unless the body fits the SDK's types
whole(reply), stream(reply)      what the mock sends for a `Reply`. Both are checked against the SDK's types
ask(base_url, stream)            asks through the SDK, and returns its final response as a `Reading`
read_request(body)               what a request holds, as a `Sent`
"""

from . import chat, gemini, messages, responses

ALL = [responses, gemini, messages, chat]
