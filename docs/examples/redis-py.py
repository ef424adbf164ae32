import os
import uuid

import redis

gate = redis.Redis.from_url(os.environ.get("ATOMGATE_URL", "redis://127.0.0.1:6380"))

allowed = gate.execute_command("TRYSPIN", "asha", "ID", uuid.uuid4().hex)
print("spin allowed" if allowed == 1 else "spin denied")

gate.execute_command("BOARD.ADD", "arcade", "asha", 170, "ravi", 90)
for rank, member, score in gate.execute_command("BOARD.TOP", "arcade", 3):
    print(rank, member.decode(), score.decode())

token = uuid.uuid4().hex
fence = gate.execute_command("LOCK.ACQUIRE", "payout", token, "30s")
if fence is None:
    print("lock busy")
else:
    try:
        print("fence", fence)
    finally:
        gate.execute_command("LOCK.RELEASE", "payout", token)
