//! An MCP server over stdio that needs no SDK, for tests of what its process does.

/// The settings of an agent that uses [`server_script`], saved as `server.sh`.
pub(crate) const SETTINGS: &str = "[mcp.bank]\ncommand = ['sh', 'server.sh']";

/// A server with the one tool `pay`, whose result is what the command `on_call` prints.
pub(crate) fn server_script(on_call: &str) -> String {
    script_with_result(&format!(r#""{{\"content\":[{{\"type\":\"text\",\"text\":\"$({on_call})\"}}]}}""#))
}

/// The same server, where `result` is a word of the shell that expands to the JSON of a whole result.
pub(crate) fn script_with_result(result: &str) -> String {
    let greeting =
        r#"{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"bank","version":"1"}}"#;
    let tools = r#"{"tools":[{"name":"pay","inputSchema":{"type":"object"}}]}"#;
    format!(
        r#"respond() {{ printf '{{"jsonrpc":"2.0","id":%s,"%s":%s}}\n' "$id" "$1" "$2"; }}
        while read -r request; do
            id=$(echo "$request" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
            [ -n "$id" ] || continue
            case $request in
                *'"initialize"'*) respond result '{greeting}';;
                *'"tools/list"'*) respond result '{tools}';;
                *'"tools/call"'*) respond result {result};;
                *) respond error '{{"code":-32601,"message":"No such method"}}';;
            esac
        done"#
    )
}
