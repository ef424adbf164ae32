#!/bin/sh
set -eu
gate() { redis-cli -e -u "${ATOMGATE_URL:-redis://127.0.0.1:6380}" "$@"; }
random() { od -An -N16 -tx1 /dev/urandom | tr -d ' \n'; }

spin=$(gate TRYSPIN asha ID "$(random)")
if [ "$spin" = 1 ]; then echo "spin allowed"; else echo "spin denied"; fi

gate BOARD.ADD arcade asha 170 ravi 90 >/dev/null
gate BOARD.TOP arcade 3 | paste -d ' ' - - -

token=$(random)
fence=$(gate LOCK.ACQUIRE payout "$token" 30s)
if [ -z "$fence" ]; then
  echo "lock busy"
else
  echo "fence $fence"
  gate LOCK.RELEASE payout "$token" >/dev/null
fi
