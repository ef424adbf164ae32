import { createClient } from "redis";

const client = await createClient({ socket: { host, port }, RESP: 3, clientSideCache: {} }).on("error", report).connect();

await serve({ job: (key) => client.incr(key), read: (key) => client.get(key) });
