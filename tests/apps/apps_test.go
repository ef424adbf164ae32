// Package apps runs real applications through a restart of Redis and one of the sidecar, each beside
// the same run made directly. The quick ones run with the other tests, and all under make test-apps.
//
// An application is a program in testdata, with a worker if it is a job queue. It connects to APP_HOST
// and APP_PORT on its library's defaults, and answers each line of its input with "ok VALUE" or "error TEXT":
//
//	job KEY    does some work, which increments KEY
//	begin KEY  starts a job, and answers without waiting for it
//	read KEY   reads KEY through its client-side cache
//	own ID     sends some of the sidecar's own commands, and gives their replies
package apps

import (
	"os"
	"sync"
	"testing"
)

// full is set by make test-apps: every application runs, with the sidecar's default timeouts and outages to match.
var full = os.Getenv("ATOMGATE_TEST_APPS") == "1"

type app struct {
	name           string
	client, worker finder
	// policy is what it needs beyond the default one.
	policy string
	// cluster applications run on one, and caching ones answer read.
	cluster, caching bool
	// holdsCalls is set for a library that completes a call made during an outage.
	holdsCalls bool
	// minVersion is the oldest Redis that the library takes.
	minVersion string
	quick      bool
}

const crossSlot = "cross_slot: warn"

var apps = []app{
	{
		name: "Celery", quick: true, policy: crossSlot,
		client: debianPython("celery", "celery_app.py"),
		worker: debianPython("celery", "-m", "celery", "-A", "celery_app", "worker", "--concurrency", "1"),
	},
	{
		name: "RQ", quick: true, policy: crossSlot,
		client: debianPython("rq", "rq_app.py"),
		worker: debianPython("rq", "rq_app.py", "worker"),
	},
	{
		name: "Sidekiq", policy: crossSlot,
		client: ruby("ruby", "sidekiq_app.rb"),
		worker: ruby("sidekiq", "--require", "./sidekiq_app.rb"),
	},
	{name: "BullMQ", quick: true, holdsCalls: true, client: node("bullmq"), worker: node("bullmq-worker")},
	{name: "ioredis", holdsCalls: true, client: node("ioredis")},

	{name: "go-redis cluster", quick: true, cluster: true, client: goProgram("goredis")},
	{name: "ioredis cluster", quick: true, cluster: true, client: node("ioredis-cluster")},
	{name: "node-redis cluster", cluster: true, client: node("node-redis-cluster")},
	{name: "redis-py 4 cluster", quick: true, cluster: true, client: debianPython("redis", "redis_py.py", "cluster")},
	{name: "redis-py 7 cluster", cluster: true, client: newPython("redis_py.py", "cluster")},

	{name: "rueidis", caching: true, client: goModule("rueidis")},
	{name: "rueidis cluster", caching: true, cluster: true, client: goModule("rueidis")},
	{name: "valkey-go", caching: true, client: goModule("valkeygo")},
	{name: "valkey-go cluster", caching: true, cluster: true, client: goModule("valkeygo")},
	{name: "node-redis cache", caching: true, client: node("node-redis-cache")},
	{name: "redis-py 7 cache", caching: true, minVersion: "7.4", client: newPython("redis_py.py", "cache")},
}

func TestApplications(t *testing.T) {
	t.Parallel()
	// The runs mostly wait, so more go at once than t.Parallel would let.
	places := make(chan struct{}, 6)
	var running sync.WaitGroup
	for _, a := range apps {
		running.Go(func() {
			places <- struct{}{}
			defer func() { <-places }()
			t.Run(a.name, a.test)
		})
	}
	running.Wait()
}

func (a app) test(t *testing.T) {
	if !a.quick && !full {
		t.Skip("make test-apps runs it")
	}
	client := a.client(t)
	var worker *program
	if a.worker != nil {
		worker = a.worker(t)
	}
	var running sync.WaitGroup
	for name, direct := range map[string]bool{"directly": true, "through the sidecar": false} {
		running.Go(func() {
			t.Run(name, func(t *testing.T) { newRun(t, a, direct).play(client, worker) })
		})
	}
	running.Wait()
}
