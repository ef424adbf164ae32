import { randomUUID } from "node:crypto";
import { createClient } from "redis";

const gate = await createClient({ url: process.env.ATOMGATE_URL ?? "redis://127.0.0.1:6380" }).connect();
const call = (...args) => gate.sendCommand(args.map(String)); // sendCommand takes no numbers.

const spin = await call("TRYSPIN", "asha", "ID", randomUUID());
console.log(spin === 1 ? "spin allowed" : "spin denied");

await call("BOARD.ADD", "arcade", "asha", 170, "ravi", 90);
const top = await call("BOARD.TOP", "arcade", 3);
top.forEach((entry) => console.log(entry.join(" ")));

const token = randomUUID();
const fence = await call("LOCK.ACQUIRE", "payout", token, "30s");
console.log(fence === null ? "lock busy" : `fence ${fence}`);
if (fence !== null) await call("LOCK.RELEASE", "payout", token);
await gate.close();
