import { Cluster } from "ioredis";

const cluster = new Cluster([{ host, port }]).on("error", report);

await serve({
  async job(key) {
    await Promise.all([..."abc"].map((suffix) => cluster.hset(key + suffix, "field", suffix)));
    const [[error, count]] = await cluster.multi().incr(key).expire(key, 3600).exec();
    if (error) throw error;
    return count;
  },
  begin: (key) => void cluster.incr(key).catch(report),
  own: (name) => own(name, (...words) => cluster.call(...words)),
});
