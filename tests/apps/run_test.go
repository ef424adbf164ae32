package apps

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	jobsInARound = 4
	cachedKey    = "price"
)

// ownWords are the errors that no library knows.
var ownWords = regexp.MustCompile(`UNAVAILABLE|UNCERTAIN|POLICY`)

// run is one application on servers of its own.
type run struct {
	app
	t       *testing.T
	servers []*launch.Server
	shards  *launch.Cluster
	// gate is nil in a direct run.
	gate    *testgate.Gate
	options testgate.Options
	outage  time.Duration
	addr    string

	caller, consumer *process
	// done has the keys of the jobs that the application has called done.
	done []string
	jobs int
}

func newRun(t *testing.T, a app, direct bool) *run {
	r := &run{app: a, t: t}
	durable := []string{"--appendonly", "yes"}
	if a.cluster {
		r.shards = testredis.Cluster(t, launch.ClusterOptions{Args: durable})
		r.servers = r.shards.Nodes
	} else {
		r.servers = []*launch.Server{testredis.Server(t, durable...)}
	}
	r.needVersion()
	r.addr = r.servers[0].Addr()

	// An outage outlasts upstream.timeout, or the sidecar would hide it.
	settings := "policy: {" + a.policy + "}\n"
	r.outage = 4 * time.Second
	if !full {
		settings += "upstream: {timeout: 1s}\nlimits: {drain: 200ms}"
		r.outage = 1500 * time.Millisecond
	}
	if !direct {
		r.addr = testredis.FreeAddr(t)
		r.options = testgate.Options{Upstream: r.servers[0].URL(), Listen: r.addr, YAML: settings, DropIn: true}
		r.gate = testgate.Start(t, r.options)
	}
	return r
}

func (r *run) needVersion() {
	info, err := r.servers[0].Info("server")
	testredis.Must(r.t, err)
	minor := func(version string) int {
		var major, minor int
		_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // No version is 0.
		return 1000*major + minor
	}
	if minor(info["redis_version"]) < minor(r.minVersion) {
		r.t.Skipf("the library needs Redis %s; name one in %s", r.minVersion, launch.BinaryVariable)
	}
}

// play demands the same of both runs, so the direct one shows that the demands are fair.
func (r *run) play(client, worker *program) {
	r.caller = client.start(r.t, r.addr)
	if worker != nil {
		r.consumer = worker.start(r.t, r.addr)
	}
	r.work()
	if r.gate != nil && r.cluster {
		r.expectOwnCommands()
	}

	r.interrupt("Redis", r.stopRedis, r.startRedis)
	r.work()
	if r.gate == nil { // To a client, the end of the sidecar is the end of its server.
		r.interrupt("Redis again", r.stopRedis, r.startRedis)
	} else {
		r.interrupt("the sidecar", r.stopGate, func() { r.gate = testgate.Start(r.t, r.options) })
	}
	r.work()

	for _, key := range r.done {
		if r.ownerOf(key).Do("GET", key).IsNil() {
			r.t.Errorf("%s was called done, and Redis does not have it", key)
		}
	}
	if r.gate != nil {
		r.stopGate()
	}
}

func (r *run) ownerOf(key string) *testredis.Client {
	owner := r.servers[0]
	if r.cluster {
		var err error
		_, owner, _, err = r.shards.Locate(key)
		testredis.Must(r.t, err)
	}
	return testredis.Dial(r.t, owner.Addr())
}

func (r *run) beginJob() (key string) {
	r.jobs++
	key = fmt.Sprint("job:", r.jobs)
	r.caller.send("job " + key)
	return key
}

// endJob returns the job's error, or "".
func (r *run) endJob(key string) string {
	_, failure := r.caller.receive()
	if failure == "" {
		r.done = append(r.done, key)
	}
	if ownWords.MatchString(failure) {
		r.t.Errorf("%s failed with an error that Redis does not have: %s", key, failure)
	}
	return failure
}

// work gets a round of jobs done. Libraries fail a call or more as they find their connections gone.
func (r *run) work() {
	for range jobsInARound {
		r.persist("a job", func() string { return r.endJob(r.beginJob()) })
	}
	if r.caching {
		r.expectCoherentCache()
	}
}

func (r *run) persist(what string, try func() (failure string)) {
	r.t.Helper()
	deadline := time.Now().Add(patience)
	for failure := try(); failure != ""; failure = try() {
		if r.consumer != nil && !r.consumer.Running() {
			r.t.Fatal("the worker has exited")
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("%s still fails: %s", what, failure)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// interrupt makes an outage, with one job begun during it.
func (r *run) interrupt(what string, stop, start func()) {
	if r.consumer != nil { // RQ's worker survives an outage only while it waits for a job.
		r.persist("waiting for the worker to be idle", func() string {
			if info, err := r.servers[0].Info("clients"); err != nil || info["blocked_clients"] == "0" {
				return "no client is blocked"
			}
			return ""
		})
	}
	stop()
	key := r.beginJob()
	time.Sleep(r.outage)
	start()
	failure := r.endJob(key)
	r.t.Logf("the job begun during the restart of %s: %s", what, cmp.Or(failure, "done"))
	if failure != "" && r.holdsCalls {
		r.t.Errorf("a call was lost in the restart of %s", what)
	}
}

func (r *run) stopRedis() {
	for _, server := range r.servers {
		server.Stop()
	}
}

func (r *run) startRedis() {
	for _, server := range r.servers {
		testredis.Must(r.t, server.Restart(launch.KeepData))
	}
	if r.cluster {
		testredis.Must(r.t, r.shards.AwaitSettled())
	}
}

func (r *run) stopGate() {
	_, metrics := r.gate.Get(r.t, "/metrics")
	if strings.Contains(metrics, `atomgate_policy_violations_total{action="deny"`) {
		r.t.Errorf("the policy refused something: %v", r.gate.Dial(r.t).Do("GATE.REPORT"))
	}
	r.t.Logf("the report: %v", r.gate.Dial(r.t).Do("GATE.REPORT"))
	r.gate.Shutdown()
}

// expectOwnCommands sends TRYSPIN, QUOTA.TAKE, BOARD.ADD, BOARD.RANK and LOCK.RELEASE.
func (r *run) expectOwnCommands() {
	r.caller.send("own asha")
	if got, failure := r.caller.receive(); got != "1 1 1 0 0" {
		r.t.Errorf("own commands gave %q %s", got, failure)
	}
	r.ownerOf("{asha}:spins").Expect(`"2"`, "GET", "{asha}:spins")
}

// expectCoherentCache writes behind the application's back. The value stays cached as the next outage begins.
func (r *run) expectCoherentCache() {
	redis := r.ownerOf(cachedKey)
	hits := regexp.MustCompile(`keyspace_hits:\d+`)
	for range 2 {
		want := fmt.Sprint(redis.Int("INCR", cachedKey))
		r.persist("reading the new value from the cache", func() string {
			before := hits.FindString(redis.Do("INFO", "stats").Text)
			r.caller.send("read " + cachedKey)
			got, failure := r.caller.receive()
			switch {
			case failure != "":
				return failure
			case got != want:
				return "it reads " + got + ", and Redis has " + want
			case hits.FindString(redis.Do("INFO", "stats").Text) != before:
				return "the read went to Redis"
			}
			return ""
		})
	}
}
