import gc
import os

from celery import Celery
from redis import Redis

from serve import serve

# kombu 5.2 stops polling for good if the collector frees the connection of a failed
# reconnect after a later one has succeeded. That would make the runs a matter of luck.
gc.disable()

url = os.environ["REDIS_URL"]
app = Celery("celery_app", broker=url, backend=url)


@app.task(name="count")
def count(key):
    return Redis.from_url(url).incr(key)


def job(key):
    return count.delay(key).get(timeout=15)


if __name__ == "__main__":
    serve(job=job)
