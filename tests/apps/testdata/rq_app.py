import os
import sys
import time

from redis import Redis
from rq import Queue, Worker

from serve import serve

redis = Redis.from_url(os.environ["REDIS_URL"])
queue = Queue(connection=redis)


def count(key):
    return redis.incr(key)


def job(key):
    queued = queue.enqueue("rq_app.count", key)
    deadline = time.monotonic() + 15
    while not queued.is_finished:
        if time.monotonic() > deadline:
            raise TimeoutError(queued.get_status())
        time.sleep(0.02)
    return queued.result


if __name__ == "__main__":
    if sys.argv[1:] == ["worker"]:
        Worker([queue], connection=redis).work()
    else:
        serve(job=job)
