import { setTimeout as sleep } from "node:timers/promises";
import { Queue } from "bullmq";

const queue = new Queue("counts", { connection: { host, port }, prefix: "{bull}" }).on("error", report);

await serve({
  async job(key) {
    const job = await queue.add("count", { key });
    while (!(await job.isCompleted())) await sleep(20);
    return job.id;
  },
});
