import Redis from "ioredis";

const redis = new Redis(port, host).on("error", report);

await serve({ job: (key) => redis.incr(key) });
