// Follow subwatch's events from Node, and go on after a restart from where the last run stopped.
//
//   subwatch run > /dev/null &
//   node examples/follow.mjs CURSOR_FILE [more arguments for `subwatch events`]
//
// `subwatch schema` describes the events.

import { spawn } from "node:child_process";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

async function handle(event) {
  if (event.type === "session.settled" || event.type === "subagent.completed") {
    // A model or a person wrote these. As JSON they stay on one line.
    const who = JSON.stringify(event.description ?? event.name ?? event.session_id);
    console.log(event.seq, event.type, who, event.outcome);
  }
}

const [cursorFile = "subwatch.cursor", ...more] = process.argv.slice(2);
const since = existsSync(cursorFile) ? ["--since", readFileSync(cursorFile, "utf8").trim()] : [];
const subwatch = spawn("subwatch", ["events", "--follow", ...since, ...more], { stdio: ["ignore", "pipe", "inherit"] });
subwatch.on("exit", (status) => (process.exitCode = status ?? 1));
process.on("exit", () => subwatch.kill());
process.on("SIGTERM", () => process.exit());

for await (const line of createInterface({ input: subwatch.stdout })) {
  const event = JSON.parse(line);
  await handle(event);
  // Saved afterwards, so a crash repeats an event and never skips one. A repeat has the same `id`.
  writeFileSync(`${cursorFile}.new`, String(event.seq));
  renameSync(`${cursorFile}.new`, cursorFile);
}
