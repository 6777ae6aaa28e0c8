// Pays once, after approval. It prints `waiting`, or the payment's result.

import { appendFileSync } from "node:fs";
import { durable, step, Waiting } from "reseal";

const pay = step("pay", (cents) => {
  appendFileSync("payments.txt", `${cents}\n`);
  return `paid ${cents}`;
});

try {
  console.log(await durable("order-17", { ask: ["pay"] }, () => pay(500)));
} catch (error) {
  if (!(error instanceof Waiting)) throw error;
  console.log("waiting");
}
