package operations

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/launch"
	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// browser is one tab of Chromium, driven by the DevTools protocol over a pair of pipes.
type browser struct {
	t        *testing.T
	requests *os.File
	replies  *bufio.Reader
	sent     int
	session  string
}

func startBrowser(t *testing.T) *browser {
	chromium := testgate.NeedTool(t, "chromium")
	profile, err := os.MkdirTemp("", "profile") // t.TempDir fails if a child of the browser is still writing.
	testredis.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	cmd := exec.Command(chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir="+profile, "--remote-debugging-pipe")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // Chromium does not start as root without it.
	}
	itsRequests, requests, err := os.Pipe()
	testredis.Must(t, err)
	replies, itsReplies, err := os.Pipe()
	testredis.Must(t, err)
	cmd.ExtraFiles = []*os.File{itsRequests, itsReplies}
	process, err := launch.Start(cmd)
	testredis.Must(t, err)
	_, _ = itsRequests.Close(), itsReplies.Close()
	t.Cleanup(func() {
		process.Stop()
		_, _ = requests.Close(), replies.Close()
	})
	testredis.Must(t, replies.SetDeadline(time.Now().Add(5*time.Minute)))

	b := &browser{t: t, requests: requests, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", `{"url": "about:blank"}`).TargetID
	b.session = b.call("Target.attachToTarget", `{"flatten": true, "targetId": "`+target+`"}`).SessionID
	return b
}

// devToolsResult has the fields of all the methods that are used.
type devToolsResult struct {
	TargetID, SessionID string
	Result              struct{ Value json.RawMessage }
}

func (b *browser) call(method, params string) devToolsResult {
	b.t.Helper()
	b.sent++
	_, err := fmt.Fprintf(b.requests, `{"id": %d, "sessionId": %q, "method": %q, "params": %s}`+"\x00", b.sent, b.session, method, params)
	testredis.Must(b.t, err)
	for {
		message, err := b.replies.ReadBytes(0)
		testredis.Must(b.t, err)
		var reply struct {
			ID     int
			Result devToolsResult
		}
		testredis.Must(b.t, json.Unmarshal(message[:len(message)-1], &reply))
		if reply.ID == b.sent {
			return reply.Result
		}
	}
}

// eval returns the JSON of a script's last value, or "" if it throws.
func (b *browser) eval(script string) string {
	b.t.Helper()
	return string(b.call("Runtime.evaluate", `{"returnByValue": true, "expression": `+strconv.Quote(script)+`}`).Result.Value)
}

func (b *browser) expect(condition string) {
	b.t.Helper()
	if got := b.eval(condition); got != "true" {
		b.t.Fatalf("%s is %q", condition, got)
	}
}

// await hurries the page's refreshes, which a change of visibility sets off, until a condition holds.
func (b *browser) await(condition string) {
	b.t.Helper()
	testredis.Eventually(b.t, condition, func() bool {
		return b.eval(condition+` || !document.dispatchEvent(new Event("visibilitychange"))`) == "true"
	})
}

func (b *browser) resize(width int) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": 800, "deviceScaleFactor": 1, "mobile": false}`, width))
	b.await("innerWidth == " + strconv.Itoa(width))
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.eval("window.left = true")
	b.call("Page.navigate", `{"url": "`+url+`"}`)
	b.await(`!window.left && document.readyState == "complete"`)
}

func TestStatusPageInABrowser(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	gate, redis := busyGate(t)
	client, url := gate.Dial(t), "http://"+gate.AdminAddr()+"/"
	manyFindings(client)
	client.Expect("1", "TRYSPIN", markup+markup)
	has := func(id, part string) string {
		return `document.getElementById("` + id + `").innerText.includes(` + strconv.Quote(part) + `)`
	}

	b.open(url + "?all=refused")
	for _, width := range []int{360, 900, 1280} {
		b.resize(width)
		b.expect(`document.documentElement.scrollWidth <= innerWidth`)
		b.expect(`[...document.querySelectorAll("section")].every(s => s.scrollWidth <= s.clientWidth)`)
	}

	// Users' text stays text, when it is loaded and when it is refreshed.
	inert := has("slowlog", markup) + ` && !document.getElementById("injected") && document.title.startsWith("atomgate")`
	b.expect(inert)
	client.Expect("1", "TRYSPIN", markup+"first")
	b.await(has("slowlog", "first"))
	b.expect(inert)

	// A link shows what it names, clear of the bar at the top, and a refresh leaves it there.
	b.eval(`document.querySelector('#attention a[href="#race"]').click()`)
	b.expect(`window.place = () => Math.round(document.getElementById("race").getBoundingClientRect().top); window.before = place(); before > 40 && before < 100`)
	repeat(client, 30, "TRYSPIN greedy")
	b.await(has("denied", "greedy"))
	b.expect(`Math.abs(place() - before) <= 1`)

	// A selection stays, and so do the rows of a slow log that is in view. Other panels move on.
	b.eval(`getSelection().selectAllChildren(document.querySelector("#denied code")); document.getElementById("slowlog").scrollIntoView()`)
	b.eval(`window.rows = document.querySelector("#slowlog table").innerText`)
	repeat(client, 60, "TRYSPIN second")
	client.Expect("0", "COUNTER.GET", "n")
	b.await(has("slowlog", "Held") + " && " + has("hot", "second"))
	b.expect(`getSelection().toString() == "greedy" && rows == document.querySelector("#slowlog table").innerText`)
	b.eval(`getSelection().empty(); document.querySelector("#slowlog button").click()`)
	b.expect(`rows != document.querySelector("#slowlog table").innerText`)
	b.await(has("denied", "second"))

	// It keeps itself current under a fragment too, and says when it cannot.
	b.open(url + "#findings")
	redis.Kill()
	testredis.Eventually(t, "the tab to say that Redis is gone", func() bool { return b.eval(`document.title.includes("not ready")`) == "true" })
	b.expect(has("state", "not ready") + ` && scrollY > 0 && document.getElementById("state").getBoundingClientRect().top >= 0`)
	gate.Shutdown()
	b.await(`document.title.includes("does not answer") && ` + has("age", "Last heard"))
}
