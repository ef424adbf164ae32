import { Worker } from "bullmq";
import Redis from "ioredis";

const redis = new Redis(port, host).on("error", report);
new Worker("counts", (job) => redis.incr(job.data.key), { connection: { host, port }, prefix: "{bull}" }).on("error", report);
