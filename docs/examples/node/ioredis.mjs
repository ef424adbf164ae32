import { randomUUID } from "node:crypto";
import Redis from "ioredis";

const gate = new Redis(process.env.ATOMGATE_URL ?? "redis://127.0.0.1:6380");

const allowed = await gate.call("TRYSPIN", "asha", "ID", randomUUID());
console.log(allowed === 1 ? "spin allowed" : "spin denied");

await gate.call("BOARD.ADD", "arcade", "asha", 170, "ravi", 90);
for (const [rank, member, score] of await gate.call("BOARD.TOP", "arcade", 3)) {
  console.log(rank, member, score);
}

const token = randomUUID();
const fence = await gate.call("LOCK.ACQUIRE", "payout", token, "30s");
if (fence === null) {
  console.log("lock busy");
} else {
  try {
    console.log("fence", fence);
  } finally {
    await gate.call("LOCK.RELEASE", "payout", token);
  }
}
await gate.quit();
