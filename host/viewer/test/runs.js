// The runs that the tests look at.

import { SHOP, calling, reseal } from "../../../guest-abi/js/test/shop.js";

const using = (input, output) => ({ usage: { prompt_tokens: input, completion_tokens: output } });

/** A morning in the shop, with one of most things that can happen in a run. */
export function morning() {
  const run = reseal.start({
    ...SHOP,
    model: { name: "some-model" },
    price: { input: 2_500_000, output: 10_000_000 },
    limits: { model_calls_per_episode: 6, tokens_per_episode: 3000, cost_per_episode: 50_000 },
  });
  run.input("Count the bread, then pay the baker and the miller.");
  const plan = '{"intents":{"baker":"owed","miller":"owed"},"tactics":{"invoice":12345678901234567890}}';
  const opening = { ...calling(["stock"], ["memory_patch", plan]), content: "I will count the loaves first." };
  run.reply(opening, using(410, 62));
  run.result("2.0", "12 loaves\n3 baguettes");
  run.reply(calling(["pay", { cents: "five hundred" }]), using(520, 31));
  run.reply(calling(["pay", { cents: 500 }], ["pay", { cents: 90_000 }]), using(610, 48));
  run.approve("5.0", { cents: 450 });
  run.result("5.0", "receipt 8841");
  run.deny("5.1", "That is far too much for flour.");
  run.reply(calling(["memory_patch", { intents: { baker: "paid", miller: null } }], ["stock"]), using(1400, 40));
  run.grant("tokens_per_episode", 2000);
  run.result("9.1", "The shelf sensor is offline.", { error: true });
  run.reply({ content: "The baker is paid 4.50. You declined the miller's invoice." }, using(880, 25));
  return run;
}

/** A run whose head is step 10,000. */
export function long() {
  const run = reseal.start({ ...SHOP, mode: "auto" });
  for (let order = 0; order < 2500; order++) {
    run.input(`Settle order ${order}.`);
    const patch = ["memory_patch", { tactics: { latest: order } }];
    const { calls } = run.reply(calling(["pay", { cents: order }], patch), using(900, 40));
    run.result(calls[0].id, `receipt #${order}. ${"Thank you for your custom. ".repeat(20)}`);
    run.reply({ content: `Order ${order} is settled.` }, using(1100, 12));
  }
  return run;
}

/** A run with one text in every place that takes text. */
export function saying(text) {
  const name = `t${text.replace(/\p{Cc}/gu, "").slice(0, 80)}`;
  const run = reseal.start({ name: text, prompt: text, model: { name: text }, tools: [{ name, description: text }] });
  run.input(text);
  const reply = calling([name, { [text]: text }], [text], ["memory_patch", { intents: { [text]: text } }]);
  run.reply({ ...reply, content: text, reasoning_content: text });
  run.approve("2.0", { edited: text });
  run.result("2.0", text);
  run.deny(run.reply(calling([name])).calls[0].id, text);
  run.reply({ content: text });
  return run;
}
