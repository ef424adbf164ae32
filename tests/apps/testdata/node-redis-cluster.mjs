import { createCluster } from "redis";

const cluster = await createCluster({ rootNodes: [{ socket: { host, port } }] }).on("error", report).connect();

await serve({
  async job(key) {
    await Promise.all([..."abc"].map((suffix) => cluster.hSet(key + suffix, "field", suffix)));
    return cluster.multi().incr(key).expire(key, 3600).exec();
  },
  own: (name) => own(name, (...words) => cluster.sendCommand(name, false, words)),
});
