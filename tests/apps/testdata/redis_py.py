import os
import sys

import redis

from serve import serve

address = {"host": os.environ["APP_HOST"], "port": int(os.environ["APP_PORT"])}
if sys.argv[1] == "cluster":
    client = redis.RedisCluster(**address)
else:
    from redis.cache import CacheConfig

    client = redis.Redis(**address, protocol=3, cache_config=CacheConfig())


def job(key):
    pipeline = client.pipeline(transaction=False)
    for suffix in "abc":
        pipeline.hset(key + suffix, "field", suffix)
    pipeline.execute()
    return client.eval("return redis.call('INCR', KEYS[1])", 1, key)


def own(name):
    send = client.execute_command
    replies = [
        send("TRYSPIN", name),
        send("QUOTA.TAKE", "spins", name)[0],
        send("BOARD.ADD", "game", name, 120),
        send("BOARD.RANK", "game", name),
        send("LOCK.RELEASE", "report", name),
    ]
    return " ".join(map(str, replies))


serve(job=job, own=own, read=lambda key: client.get(key).decode())
