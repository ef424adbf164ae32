package main

import "strings"

const (
	keyCount = 100_000

	// In a command, random stands for a fresh 12-digit number below the side's
	// key count, serial for a number that rises with each run, and tag for a
	// hash tag of the master that the command is sent to.
	random = "__rand_int__"
	serial = "__serial__"
	tag    = "__tag__"

	// Three draws, so that no two requests of a run are likely to share one.
	unique = random + "-" + random + "-" + random

	neverReached = "1000000000"
	spinKey      = "{" + random + "}:spins"
	lockKey      = "{" + random + "}:lock"
	counterKey   = "{" + random + "}:counter"
	cacheKey     = "cache:" + random
)

func scenarios() []scenario {
	kilobyte := strings.Repeat("x", 1024)
	spin := spinSides(random)

	return []scenario{
		{
			name: "spin", about: "TRYSPIN, 100,000 keys, limit never reached",
			clients: 50, depth: 16, requests: 200_000,
			sides: append(spinSides(random), nativeSpin(spinKey)), check: sumIsRequests("*:spins"),
		},
		{
			name: "spin-limit-5", about: "TRYSPIN, 100,000 keys, the default limit of 5",
			clients: 50, depth: 16, requests: 400_000,
			sides: threeSides(evalsha(spinScript, "1 "+spinKey+" 5 86400"), "TRYSPIN "+random),
			check: cappedAt(5, "*:spins"),
		},
		{
			name: "spin-hot", about: "TRYSPIN, one key that is never used up",
			clients: 50, depth: 16, requests: 300_000,
			sides: spinSides("hot"), check: sumIsRequests("*:spins"),
		},
		{
			name: "spin-depth-1", about: "TRYSPIN, 100,000 keys",
			clients: 50, depth: 1, requests: 60_000,
			sides: spin, check: sumIsRequests("*:spins"),
		},
		{
			name: "get", about: "GET, 100,000 keys",
			clients: 50, depth: 16, requests: 400_000,
			sides: sameSides("GET " + cacheKey), load: fillKeys(cacheKey, "value"), check: everyReadHit,
		},
		{
			name: "get-depth-1", about: "GET, 100,000 keys",
			clients: 50, depth: 1, requests: 60_000,
			sides: sameSides("GET " + cacheKey), load: fillKeys(cacheKey, "value"), check: everyReadHit,
		},
		{
			name: "script-depth-1", about: "a client's EVALSHA, which borrows a link, 100,000 keys",
			clients: 50, depth: 1, requests: 40_000,
			sides: sameSides(evalsha(spinScript, "1 "+cacheKey+" "+neverReached+" 86400")), check: sumIsRequests("cache:*"),
		},
		{
			name: "get-governed", about: "GET, 100,000 keys; then with a fleet, an audit, exemptions and a user with limits",
			clients: 50, depth: 16, requests: 400_000,
			sides: []side{
				{name: sidecar, via: sidecar, command: "GET " + cacheKey},
				{name: governed, via: sidecar, config: governedConfig, command: "-a secret GET " + cacheKey},
			},
			load: fillKeys(cacheKey, "value"), check: noReadMissed,
		},
		{
			name: "single-client", about: "TRYSPIN, 100,000 keys",
			clients: 1, depth: 1, requests: 15_000,
			sides: spin, check: sumIsRequests("*:spins"),
		},
		moreClients("clients-500", 16, 200_000),
		moreClients("clients-500-depth-1", 1, 60_000),
		{
			name: "spin-id", about: "TRYSPIN with ID, 100,000 keys",
			clients: 50, depth: 16, requests: 100_000,
			sides: twoSides(
				evalsha(spinIDScript, "2 "+spinKey+" receipt:"+unique+" "+neverReached+" 86400"),
				"TRYSPIN "+random+" "+neverReached+" 86400 ID "+unique),
			check: sumIsRequests("*:spins"),
		},
		{
			name: "quota-take", about: "QUOTA.TAKE, 100,000 keys",
			clients: 50, depth: 16, requests: 120_000,
			sides: twoSides(
				evalsha(quotaScript, "1 {"+random+"}:quota:api "+neverReached+" 86400000"),
				"QUOTA.TAKE api "+random+" LIMIT "+neverReached+" WINDOW 24h"),
			check: sumIsRequests("*:quota:api"),
		},
		{
			name: "counter-incr", about: "COUNTER.INCR with MAX, 100,000 keys",
			clients: 50, depth: 16, requests: 200_000,
			sides: append(
				twoSides(evalsha(counterScript, "1 "+counterKey+" "+neverReached), "COUNTER.INCR "+random+" MAX "+neverReached),
				side{name: "INCR, no ceiling", via: direct, command: "INCR " + counterKey}),
			check: sumIsRequests("*:counter"),
		},
		{
			name: "lock-acquire", about: "LOCK.ACQUIRE, 100,000 locks, a new token each call",
			clients: 50, depth: 16, requests: 100_000,
			sides: append(
				twoSides(evalsha(acquireScript, "1 "+lockKey+" t"+unique+" 3600000"), "LOCK.ACQUIRE "+random+" t"+unique+" 1h"),
				side{name: "SET NX, no fence", via: direct, command: "SET " + lockKey + " t" + unique + " NX PX 3600000"}),
			check: drawnKeysExist("*:lock"),
		},
		{
			name: "lock-release", about: "LOCK.RELEASE, 100,000 locks held at the start",
			clients: 50, depth: 16, requests: 150_000,
			sides: twoSides(evalsha(releaseScript, "1 "+lockKey+" token"), "LOCK.RELEASE "+random+" token"),
			reset: fillKeys(lockKey, "token"), check: drawnKeysAreGone("*:lock"),
		},
		// A score begins with the run's serial, so that a run improves scores as
		// often as the one before it.
		boards("board-add", 100_000, drawnScoresRose,
			"ZADD %s GT CH "+serial+random+" "+random, "BOARD.ADD %s "+random+" "+serial+random),
		boards("board-rank", 200_000, boardWasRead, "ZREVRANK %s "+random, "BOARD.RANK %s "+random),
		boards("board-top", 100_000, boardWasRead, "ZREVRANGE %s 0 9 WITHSCORES", "BOARD.TOP %s 10"),
		ties("ties-write", "BOARD.INCR %s "+random+" 1"),
		ties("ties-rank", "BOARD.RANK %s "+random),
		ties("ties-top", "BOARD.TOP %s 10"),
		{
			name: "get-1kb", about: "GET of 1 KB values, 100,000 keys",
			clients: 50, depth: 16, requests: 200_000,
			sides: sameSides("GET " + cacheKey), load: fillKeys(cacheKey, kilobyte), check: everyReadHit,
		},
		{
			name: "set-1kb", about: "SET of 1 KB values, 100,000 keys",
			clients: 50, depth: 16, requests: 150_000,
			sides: sameSides("SET " + cacheKey + " " + kilobyte), check: drawnKeysExist("cache:*"),
		},
		{
			name: "cluster-spin", about: "TRYSPIN, 100,000 keys, three masters",
			cluster: true, clients: 50, depth: 16, requests: 150_000,
			sides: append(
				twoSides(evalsha(spinScript, "1 {"+tag+"}:"+random+":spins "+neverReached+" 86400"), "TRYSPIN "+random+" "+neverReached+" 86400"),
				nativeSpin("{"+tag+"}:"+random+":spins")),
			check: sumIsRequests("*:spins"),
		},
		{
			name: "cluster-spin-hot", about: "TRYSPIN, one key, three masters",
			cluster: true, clients: 50, depth: 16, requests: 200_000,
			// The tag "b" is in the first master's slots, and a direct side
			// without a tag placeholder talks to that master alone.
			sides: twoSides(evalsha(spinScript, "1 {b}:spins "+neverReached+" 86400"), "TRYSPIN b "+neverReached+" 86400"),
			check: sumIsRequests("*:spins"),
		},
	}
}

const (
	governed = "sidecar, all switched on"
	// The password is "secret".
	governedConfig = `
fleet: {name: bench}
policy: {audit: true, exempt: [{rule: cross_slot, keys: ["celery*"]}]}
users:
  - name: default
    password_sha256: 2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b
    policy: {raw_script: deny}
    max_clients: 1000
    max_rate: 100000000
`
)

func nativeSpin(key string) side {
	return side{name: increx, via: direct, command: "INCREX " + key + " UBOUND " + neverReached + " PX 86400000 ENX"}
}

func twoSides(plain, own string) []side {
	return []side{{name: direct, via: direct, command: plain}, {name: sidecar, via: sidecar, command: own}}
}

func threeSides(plain, own string) []side {
	return append(twoSides(plain, own), side{name: twemproxy, via: twemproxy, command: plain})
}

func sameSides(command string) []side { return threeSides(command, command) }

func spinSides(player string) []side {
	return threeSides(
		evalsha(spinScript, "1 {"+player+"}:spins "+neverReached+" 86400"),
		"TRYSPIN "+player+" "+neverReached+" 86400")
}

func moreClients(name string, depth, requests int) scenario {
	const many = "sidecar, 500 clients"
	command := "TRYSPIN " + random + " " + neverReached + " 86400"
	return scenario{
		name: name, about: "TRYSPIN, 100,000 keys, then ten times the clients",
		clients: 50, depth: depth, requests: requests,
		sides: []side{
			{name: sidecar, via: sidecar, command: command},
			{name: many, via: sidecar, command: command, clients: 500},
		},
		check: sumIsRequests("*:spins"),
	}
}
