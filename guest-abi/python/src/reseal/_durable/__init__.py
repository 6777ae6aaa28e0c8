"""Makes a program's own loop durable, by asking `reseal drive` before each model request and each call.

Each module uses only those above it:

| modules | job |
|---|---|
| `status`, `errors` | what callers get |
| `classes`, `records`, `values`, `failures`, `codec` | turn values and exceptions into JSON, and back |
| `credentials` | leaves credentials out of a request's settings |
| `binary`, `lines`, `background`, `child` | find and run `reseal drive`, and talk to it on a background thread |
| `protocol` | the state of one session, which only that thread changes |
| `scope`, `threads` | which session and which call the running code is inside |
| `request_failure`, `mcp` | read the errors of providers and of MCP servers |
| `exchange`, `session` | what adapters use, on the program's own threads |
| `blocks`, `steps`, `client` | what programs use |
"""
