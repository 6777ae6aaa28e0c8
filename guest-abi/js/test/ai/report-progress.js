// Loaded before a program that a test will kill. It tells the test each time the program makes progress.

import { subscribe } from "node:diagnostics_channel";
import files from "node:fs/promises";
import { syncBuiltinESMExports } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

/** How long a payment takes to be confirmed. With no delay, few kills would land between a payment and its result. */
const CONFIRMATION_MS = 10;

let drive;
const report = () => process.send({ drivePid: drive.pid });

subscribe("child_process", ({ process: child }) => {
  drive = child;
  child.on("spawn", () => {
    // Answers from the record are left out, or most kills would land in steps that are already sealed.
    child.stdout.on("data", (text) => /"outcome":"(opened|live|sealed)"/.test(text) && report());
  });
});

const { appendFile } = files;
files.appendFile = async (...args) => {
  await appendFile(...args);
  report();
  await sleep(CONFIRMATION_MS);
};
syncBuiltinESMExports();
