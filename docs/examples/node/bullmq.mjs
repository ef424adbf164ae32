import { Queue, QueueEvents, Worker } from "bullmq";

const { hostname, port } = new URL(process.env.ATOMGATE_URL ?? "redis://127.0.0.1:6380");
// The braces put all of the queue's keys in one slot. BullMQ's default, bull, needs --audit.
const options = { connection: { host: hostname, port: Number(port) }, prefix: process.env.BULL_PREFIX ?? "{bull}" };

const queue = new Queue("squares", options);
const events = new QueueEvents("squares", options);
await events.waitUntilReady();
const worker = new Worker("squares", async (job) => {
  if (job.data.flaky && job.attemptsMade === 0) throw new Error("try again");
  return job.data.n ** 2;
}, { ...options, concurrency: 2 });
for (const part of [queue, events, worker]) {
  part.on("error", (error) => {
    console.error(error);
    process.exitCode = 1;
  });
}

const jobs = await queue.addBulk([
  { name: "plain", data: { n: 2 } },
  { name: "urgent", data: { n: 3 }, opts: { priority: 1 } },
  { name: "delayed", data: { n: 4 }, opts: { delay: 200 } },
  { name: "retried", data: { n: 5, flaky: true }, opts: { attempts: 2 } },
]);
for (const job of jobs) console.log(job.name, await job.waitUntilFinished(events));

await Promise.all([worker.close(), events.close(), queue.close()]);
