// This is put before each of the other programs.
import { createInterface } from "node:readline";

const host = process.env.APP_HOST;
const port = Number(process.env.APP_PORT);

async function serve(verbs) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [verb, argument] = line.split(" ");
    try {
      console.log("ok", String(await verbs[verb](argument)));
    } catch (error) {
      console.log("error", JSON.stringify(String(error)));
    }
  }
}

// send takes a command's words.
async function own(name, send) {
  return [
    await send("TRYSPIN", name),
    (await send("QUOTA.TAKE", "spins", name))[0],
    await send("BOARD.ADD", "game", name, "120"),
    await send("BOARD.RANK", "game", name),
    await send("LOCK.RELEASE", "report", name),
  ].join(" ");
}

const report = (error) => console.error(String(error));
