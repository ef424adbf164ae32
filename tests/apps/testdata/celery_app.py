import os

from celery import Celery
from redis import Redis

from serve import serve

url = os.environ["REDIS_URL"]
app = Celery("celery_app", broker=url, backend=url)


@app.task(name="count")
def count(key):
    return Redis.from_url(url).incr(key)


def job(key):
    return count.delay(key).get(timeout=15)


if __name__ == "__main__":
    serve(job=job)
