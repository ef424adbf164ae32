package operations

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

const (
	// obedient runs until the test types its exit code.
	obedient = `echo "started $ATOMGATE_FENCE"; read code; exit $code`
	// stubborn has a child that only SIGKILL ends.
	stubborn = `trap '' TERM; sleep 60 & trap 'echo asked to end' TERM; echo "started $ATOMGATE_FENCE child $!"; wait; wait`
	// shortTTL is waited out, yet survives the stalls of a loaded machine.
	shortTTL = "5s"
)

// jobRig is one Redis and one sidecar, which the tests of run share under names of their own.
type jobRig struct {
	binary
	redis *launch.Server
	gate  *testgate.Gate
}

func (b binary) jobs(t *testing.T) {
	t.Parallel()
	r := jobRig{binary: b, redis: testredis.Server(t)}
	r.gate = testgate.Start(t, testgate.Options{Upstream: r.redis.URL(), YAML: patient})
	for name, test := range map[string]func(*testing.T){
		"once among five": r.onceAmongFive, "once after a failure": r.onceAfterFailure, "once after a kill": r.onceAfterKill,
		"sidecar restart": r.sidecarRestart, "broken": r.broken, "Redis cut off": r.cutOff, "lost replies": r.lostReplies,
		"lost unnoticed": r.lostUnnoticed, "signals": r.signals, "leftovers": r.leftovers, "terminal": r.terminal,
		"mistakes": r.mistakes, "holds": r.holds, "refused": r.refused,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// job is a process with an input that the test can type on.
type job struct {
	*process
	input *os.File
}

func startJob(t *testing.T, cmd *exec.Cmd) job {
	t.Helper()
	read, input, err := os.Pipe()
	testredis.Must(t, err)
	defer func() { _ = read.Close() }()
	t.Cleanup(func() { _ = input.Close() })
	cmd.Stdin = read
	return job{start(t, cmd), input}
}

// script runs a shell script by the shared sidecar, unless flags has a --url.
func (r jobRig) script(t *testing.T, flags, script string) job {
	t.Helper()
	args := slices.Concat([]string{"run"}, strings.Fields(flags), []string{"--", "sh", "-c", script})
	return startJob(t, r.command(r.env(), args...))
}

func (r jobRig) env() []string { return []string{"ATOMGATE_URL=redis://" + r.gate.Addr()} }

func (j job) types(t *testing.T, text string) {
	t.Helper()
	_, err := j.input.WriteString(text)
	testredis.Must(t, err)
}

// number waits for the job to print one after a word.
func (j job) number(t *testing.T, word string) string {
	t.Helper()
	pattern := regexp.MustCompile(word + ` (\d+)\s`)
	testredis.Eventually(t, "the output "+word, func() bool { return pattern.MatchString(j.output(t)) })
	return pattern.FindStringSubmatch(j.output(t))[1]
}

func (r jobRig) awaitWaiters(t *testing.T, name string, count int) {
	t.Helper()
	client := r.gate.Dial(t)
	testredis.Eventually(t, "the waiters of "+name, func() bool {
		rows := client.Do("GATE.HOLDS", "0", "MATCH", name).Elems[1].Elems
		return len(rows) == 1 && rows[0].Field("waiting").Matches(strconv.Itoa(count))
	})
}

// after is a script that fails if a process still runs. A zombie does not.
func after(pid string) string {
	return `echo "started $ATOMGATE_FENCE"; grep -qs '^State:.Z' /proc/` + pid + `/status || ! kill -0 ` + pid
}

func expectEnded(t *testing.T, pid string) {
	t.Helper()
	if err := exec.Command("sh", "-c", after(pid)).Run(); err != nil {
		t.Errorf("process %s still runs: %v", pid, err)
	}
}

func (r jobRig) onceAmongFive(t *testing.T) {
	var hosts []job
	for range 5 {
		hosts = append(hosts, r.script(t, "--once nightly --keep 1d --wait 1m", obedient))
	}
	r.awaitWaiters(t, "nightly", 4)
	r.script(t, "--once nightly --keep 1d --wait 50ms", "exit 9").expectExit(t, 75)
	for _, host := range hosts {
		host.types(t, "0\n")
	}
	runs := 0
	for _, host := range hosts {
		host.expectExit(t, 0)
		runs += strings.Count(host.output(t), "started")
	}
	if runs != 1 {
		t.Errorf("the job ran %d times", runs)
	}
	r.script(t, "--once nightly --keep 1d", "exit 9").expectExit(t, 0)
}

func (r jobRig) onceAfterFailure(t *testing.T) {
	first := r.script(t, "--once failing --keep 1d --ttl 1h", obedient)
	first.await(t, "started")
	second := r.script(t, "--once failing --keep 1d --wait 1m", "echo ran")
	r.awaitWaiters(t, "failing", 1)
	first.types(t, "3\n")
	first.expectExit(t, 3)
	second.expectExit(t, 0)
	contains(t, second.output(t), "ran")
}

func (r jobRig) onceAfterKill(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does the command die with run")
	}
	first := r.script(t, "--once killed --keep 1d --ttl "+shortTTL, stubborn)
	// The second waits for about its own ttl, so it must not count that from its acquire.
	second := r.script(t, "--once killed --keep 1d --wait 1m --ttl "+shortTTL, after(first.number(t, "child")))
	r.awaitWaiters(t, "killed", 1)
	first.Kill()
	second.expectExit(t, 0)
	contains(t, second.output(t), "started")
}

func (r jobRig) sidecarRestart(t *testing.T) {
	sidecar := testgate.StartProcess(t, r.command(nil, "--upstream", r.redis.URL()))
	flags := "--lock restart --wait 1m --url redis://" + sidecar.Addr()
	holder := r.script(t, flags, obedient)
	fence := holder.number(t, "started")
	waiter := r.script(t, flags, "true")
	r.awaitWaiters(t, "restart", 1)

	sidecar.Kill()
	// Only an extension through the new sidecar brings the ttl back down.
	testredis.Dial(t, r.redis.Addr()).Expect("1", "PEXPIRE", "{restart}:lock", "3600000")
	testredis.Must(t, sidecar.Restart())
	client := r.gate.Dial(t)
	testredis.Eventually(t, "an extension", func() bool { return ttlOf(t, client, "restart") <= 30000 })
	client.Expect("["+fence+" ...]", "LOCK.INFO", "restart")
	holder.types(t, "7\n")
	holder.expectExit(t, 7)
	waiter.expectExit(t, 0)
	client.Expect("nil", "LOCK.INFO", "restart")
}

func ttlOf(t *testing.T, client *testredis.Client, lock string) int64 {
	t.Helper()
	info, err := client.Do("LOCK.INFO", lock).Ints()
	testredis.Must(t, err)
	return info[1]
}

func (r jobRig) broken(t *testing.T) {
	client := r.gate.Dial(t)
	holder := r.script(t, "--lock broken --ttl "+shortTTL, stubborn)
	client.Expect("1", "LOCK.BREAK", "broken", holder.number(t, "started"))
	holder.expectExit(t, 75)
	contains(t, holder.output(t), "asked to end", `the lock "broken" was lost`, "it was broken")
	expectEnded(t, holder.number(t, "child"))
	client.Expect("nil", "LOCK.INFO", "broken")

	// A command that was stopped has not succeeded, whatever its code.
	runner := r.script(t, "--once broken --keep 1d", "trap 'exit 0' TERM; "+obedient)
	client.Expect("1", "ONCE.BREAK", "broken", runner.number(t, "started"))
	runner.expectExit(t, 75)
	client.Expect(`["run" ...]`, "ONCE.BEGIN", "broken", "next", "1m")
}

func (r jobRig) cutOff(t *testing.T) {
	toRedis := testredis.NewRelay(t, r.redis.Addr())
	toSidecar := testredis.NewRelay(t, testgate.Start(t, testgate.Options{Upstream: toRedis.URL(), YAML: patient}).Addr())
	defer toRedis.Resume()
	holder := r.script(t, "--lock cut --ttl "+shortTTL+" --url "+toSidecar.URL(), stubborn)
	next := r.script(t, "--lock cut --wait 1m", after(holder.number(t, "child")))
	r.awaitWaiters(t, "cut", 1)

	// The last reply is late, so a ttl counted from its arrival would end after the one in Redis.
	last := toSidecar.HoldReply("LOCK.EXTEND")
	last.Wait()
	toRedis.Stall()
	time.Sleep(time.Second)
	last.Release()

	next.expectExit(t, 0)
	holder.expectExit(t, 75)
	contains(t, holder.output(t), "asked to end", "Redis could not be asked")
}

// refused has Redis turn extensions away, as it does while its disk is full.
func (r jobRig) refused(t *testing.T) {
	direct, client := testredis.Dial(t, r.redis.Addr()), r.gate.Dial(t)
	direct.Expect("OK", "ACL", "SETUSER", "refused", "on", ">secret", "~*", "&*", "+@all", "-pexpire")
	gate := testgate.Start(t, testgate.Options{Upstream: "redis://refused:secret@" + r.redis.Addr(), YAML: patient})
	flags := "--lock refused --ttl 1h --url redis://" + gate.Addr()
	r.script(t, flags, "exit 9").expectExit(t, 1)
	client.Expect("nil", "LOCK.INFO", "refused")

	direct.Expect("OK", "ACL", "SETUSER", "refused", "+pexpire")
	holder := r.script(t, flags, obedient)
	holder.await(t, "started")
	direct.Play("ACL LOG RESET => OK\nACL SETUSER refused -pexpire => OK")
	testredis.Eventually(t, "a second refusal", func() bool {
		log := direct.Do("ACL", "LOG").Elems
		return len(log) > 0 && !log[0].Field("count").Matches("1")
	})
	direct.Expect("OK", "ACL", "SETUSER", "refused", "+pexpire")
	holder.types(t, "7\n")
	holder.expectExit(t, 7)
}

func (r jobRig) lostReplies(t *testing.T) {
	for flags, commands := range map[string][]string{
		"--lock resent":           {"LOCK.ACQUIRE", "LOCK.EXTEND", "LOCK.RELEASE"},
		"--once resent --keep 1d": {"ONCE.BEGIN", "ONCE.EXTEND", "ONCE.DONE"},
	} {
		relay := testredis.NewRelay(t, r.gate.Addr())
		var traps []*testredis.Trap
		for _, command := range commands {
			traps = append(traps, relay.CutReply(command))
		}
		j := r.script(t, flags+" --wait 1m --url "+relay.URL(), "echo ran")
		j.expectExit(t, 0)
		for _, trap := range traps {
			trap.Wait()
		}
		if output := j.output(t); output != "ran\n" {
			t.Errorf("%s printed %q", flags, output)
		}
	}
	client := r.gate.Dial(t)
	client.Expect("nil", "LOCK.INFO", "resent")
	client.Expect(`["done" ""]`, "ONCE.BEGIN", "resent", "late", "1m")
}

// lostUnnoticed ends the command before an extension can tell that the hold is gone.
func (r jobRig) lostUnnoticed(t *testing.T) {
	for command, flags := range map[string]string{"LOCK.BREAK": "--lock unnoticed", "ONCE.BREAK": "--once unnoticed --keep 1d"} {
		j := r.script(t, flags, obedient)
		r.gate.Dial(t).Expect("1", command, "unnoticed", j.number(t, "started"))
		j.types(t, "0\n")
		j.expectExit(t, 75)
	}
}

func (r jobRig) signals(t *testing.T) {
	client := r.gate.Dial(t)
	holder := r.script(t, "--lock signals", stubborn)
	fence := holder.number(t, "started")
	waiter := r.script(t, "--lock signals --wait 1m", "echo ran")
	r.awaitWaiters(t, "signals", 1)
	waiter.signal(t, syscall.SIGTERM)
	waiter.expectExit(t, -1)
	r.awaitWaiters(t, "signals", 0)

	holder.signal(t, syscall.SIGTERM)
	holder.await(t, "asked to end")
	client.Expect("["+fence+" ...]", "LOCK.INFO", "signals")
	holder.signal(t, syscall.SIGUSR1)
	holder.expectExit(t, 128+int(syscall.SIGUSR1))
	client.Expect("nil", "LOCK.INFO", "signals")

	nohup := exec.Command("nohup", string(r.binary), "run", "--lock", "signals", "sh", "-c", "kill -HUP $$ $PPID")
	nohup.Env = r.command(r.env()).Env
	start(t, nohup).expectExit(t, 0)
}

func (r jobRig) leftovers(t *testing.T) {
	first := r.script(t, "--lock leftovers --ttl "+shortTTL, `trap '' TERM; sleep 60 & echo "child $!"; read line`)
	next := r.script(t, "--lock leftovers --wait 1m", after(first.number(t, "child")))
	r.awaitWaiters(t, "leftovers", 1)
	first.types(t, "\n")
	first.expectExit(t, 0)
	next.expectExit(t, 0)
}

func (r jobRig) terminal(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this test needs the script program of util-linux")
	}
	const (
		ctrlC, ctrlZ = "\x03", "\x1a"
		run          = `"$BINARY" run --lock terminal -- `
		reader       = `sh -c 'echo ready; read a; echo "got $a"; read a; echo "got $a"; exec cat'`
	)
	inTerminal := func(line string) job {
		cmd := exec.Command(testgate.NeedTool(t, "script"), "-qec", line, os.DevNull)
		cmd.Env = append(r.command(r.env()).Env, "SHELL=/bin/sh", "BINARY="+string(r.binary))
		j := startJob(t, cmd)
		j.await(t, "ready")
		return j
	}
	converse := func(j job) {
		j.types(t, "one\n")
		j.await(t, "got one")
		j.types(t, ctrlZ+"two\n")
		j.await(t, "got two")
		j.types(t, ctrlC)
	}

	// timeout is not stopped when its child reads, so it must have the terminal from the start.
	atPrompt := inTerminal("exec " + run + "timeout 60 " + reader)
	atPrompt.types(t, "one\n")
	atPrompt.await(t, "got one")
	atPrompt.types(t, ctrlC)
	atPrompt.expectExit(t, 130)

	inScript := inTerminal(run + reader + `; echo "code $?"; read a; echo "then $a"`)
	converse(inScript)
	inScript.await(t, "code 130")
	inScript.types(t, "three\n")
	inScript.await(t, "then three")

	// A command that never reads leaves Ctrl-C to its caller too.
	silent := inTerminal(`trap 'echo interrupted' INT; ` + run + `sh -c 'echo ready; exec sleep 60'; echo "code $?"`)
	silent.types(t, ctrlC)
	silent.await(t, "code 130")
	contains(t, silent.output(t), "interrupted")
	r.gate.Dial(t).Expect("nil", "LOCK.INFO", "terminal")
}

func (r jobRig) mistakes(t *testing.T) {
	dir := t.TempDir()
	noProgram := write(t, dir, "no-program", "\x00")
	testredis.Must(t, os.Chmod(noProgram, 0o700))
	for _, c := range []struct {
		args string
		code int
		text string
	}{
		{"-- true", 80, "needs --lock NAME or --once NAME"},
		{"--lock m --once m --keep 1d -- true", 80, "can't be used together"},
		{"--once m -- true", 80, "--once needs --keep"},
		{"--lock m --keep 1d -- true", 80, "only with --once"},
		{"--lock m --ttl 30 -- true", 80, "needs a unit"},
		{"--lock m --ttl 1ms -- true", 80, "at least 100ms"},
		{"--lock m --", 80, "needs a command"},
		{"--lock {m} -- true", 1, "ERR"},
		{"--lock m --url " + r.redis.URL() + " -- true", 1, "and not Redis"},
		{"--lock m --url redis://" + testredis.FreeAddr(t) + " -- true", 75, "connection refused"},
		{"--lock m -- no-such-program", 127, "not found"},
		{"--lock m -- " + dir, 126, dir},
		{"--lock m --ttl 1h -- " + noProgram, 126, "exec format error"},
		{"--lock m --wait 0s printf <%s> --ttl a,b \xff --", 0, "<--ttl><a,b><\xff><-->"},
	} {
		p := start(t, r.command(r.env(), strings.Fields("run "+c.args)...))
		p.expectExit(t, c.code)
		contains(t, p.output(t), c.text)
	}
}

func (r jobRig) holds(t *testing.T) {
	holder := r.script(t, "--lock listed:job", obedient)
	fence := holder.number(t, "started")
	r.gate.Dial(t).Int("SEM.ACQUIRE", "listed:\x1b[2J", "secret-token", "1h", "MAX", "2", "OWNER", "a\tb")
	// The other keys make the scan take several pages.
	keys := []string{"MSET", "{listed:other}:lock", "secret-token"}
	for i := range 5000 {
		keys = append(keys, "filler:"+strconv.Itoa(i), "")
	}
	testredis.Dial(t, r.redis.Addr()).Expect("OK", keys...)
	host, err := os.Hostname()
	testredis.Must(t, err)

	output := r.run(t, 0, []string{"holds", "listed:*", "--url", "redis://" + r.gate.Addr()})
	want := fmt.Sprintf(`^KIND NAME FENCE OWNER HELD TTL WAITING
semaphore "listed:\\x1b\[2J" \d{16} "a\\tb" \w+ \w+ 0
lock listed:job %s %s:%d \w+ \d+s 0
lock listed:other 0 - - - 0
$`, fence, regexp.QuoteMeta(host), holder.Pid())
	if !regexp.MustCompile(strings.ReplaceAll(want, " ", " +")).MatchString(output) {
		t.Errorf("the table is:\n%s", output)
	}
	r.run(t, 0, []string{"holds", "--url", "redis://" + r.gate.Addr()}, "listed:job")
}

func (b binary) health(t *testing.T) {
	t.Parallel()
	up := testgate.Start(t, testgate.Options{})
	b.run(t, 0, []string{"health", "--ready", "--admin", up.AdminAddr()}, "ready")
	// A sidecar goes on with its old config after such an edit.
	b.run(t, 0, []string{"health", "--config", configFile(t, "misspelt: true\nlisten: 0.0.0.0:6380\nadmin: "+up.AdminAddr())}, "ok")

	alone := testgate.Start(t, testgate.Options{Upstream: "redis://" + testredis.FreeAddr(t)})
	b.run(t, 0, []string{"health", "--admin", alone.AdminAddr()}, "ok")
	b.run(t, 1, []string{"health", "--ready", "--admin", alone.AdminAddr()}, "503")
	b.run(t, 1, []string{"health", "--admin", testredis.FreeAddr(t)}, "connection refused")
	b.run(t, 1, []string{"health", "--admin", "off"}, "which is off")
	b.run(t, 1, []string{"health", "--admin", "127.0.0.1:99999"}, "must be HOST:PORT")
}
