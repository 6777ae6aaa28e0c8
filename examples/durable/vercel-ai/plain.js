// A shop agent that counts stock and pays suppliers.

import { appendFile } from "node:fs/promises";
import { openai } from "@ai-sdk/openai";
import { ToolLoopAgent, tool } from "ai";
import { z } from "zod";

const stock = tool({
  description: "Count the loaves in stock.",
  inputSchema: z.object({}),
  execute: async () => "12 loaves",
});

const pay = tool({
  description: "Pay a supplier.",
  inputSchema: z.object({ supplier: z.string(), cents: z.number().int() }),
  execute: async ({ supplier, cents }) => {
    await appendFile("payments.txt", `${supplier} ${cents}\n`);
    return `Paid ${cents} cents to ${supplier}.`;
  },
});

const model = openai(process.env.MODEL ?? "gpt-5-mini");
const instructions = "You look after the shop. Count the stock, and pay 50 cents a loaf.";
const agent = new ToolLoopAgent({ model, instructions, tools: { stock, pay } });

const result = await agent.generate({ prompt: "Pay the baker." });
console.log(result.text);
