// An MCP server on stdio. Its one tool appends a line to the file that the first argument names.

import { appendFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "bank", version: "1.0.0" });
server.registerTool("pay", { description: "Pay the baker.", inputSchema: { cents: z.number() } }, ({ cents }) => {
  appendFileSync(process.argv[2], `${cents}\n`);
  return { content: [{ type: "text", text: `paid ${cents}` }] };
});
await server.connect(new StdioServerTransport());
