package operations

import (
	"context"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/atomgate/atomgate/internal/testgate"
	"github.com/atomgate/atomgate/internal/testredis"
)

// markup would add an element and run a script, if it were not escaped. It has no digit, space or colon, which reports hide or refuse.
const markup = `</code><script>document.title='ran'</script><b/id=injected>`

func busyGate(t *testing.T) (gate *testgate.Gate, redisAddr string) {
	redis := testredis.Server(t)
	gate = startWithSlowCommand(t, redis.URL(), "budget: {action: quarantine, strikes: 2, cooldown: 1h}")
	client := gate.Dial(t)
	client.Expect("OK", "CONFIG", "SET", "slowlog-log-slower-than", "0")
	client.Expect("OK", "CLIENT", "SETNAME", markup)
	for _, id := range []string{markup, "jürgen", "玩家", "a b", "nul\x00\r\n\xff"} {
		client.Expect("1", "TRYSPIN", id)
	}
	client.Expect("1", "SETNX", markup, "v")
	client.Expect("1", "SLOW", "asha", "5")
	client.Expect("1", "SLOW", "asha", "5")
	client.Expect("-BUDGET ...", "SLOW", "asha", "5")
	return gate, redis.Addr()
}

// section returns the text of one part of the page, with single spaces between its cells.
func section(page, id string) string {
	_, rest, _ := strings.Cut(page, `<section id="`+id+`">`)
	inner, _, _ := strings.Cut(rest, "</section>")
	return html.UnescapeString(strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(inner, " ")), " "))
}

func expectPage(t *testing.T, page, redisAddr string) {
	t.Helper()
	contains(t, page, "<title>atomgate: ready</title>")
	lacks(t, page, "<script", "<b ", "<b/")
	contains(t, section(page, "upstream"), redisAddr+" up")
	for id, row := range map[string]string{
		"commands": `TRYSPIN [\d.]+ 5 0 .*`,
		"scripts":  `SLOW custom 2 [\d.]+ [\d.]+ 1\.000 2 quarantined`,
	} {
		if text := section(page, id); !regexp.MustCompile(row).MatchString(text) {
			t.Errorf("no row matches %s in: %s", row, text)
		}
	}
	contains(t, section(page, "slowlog"), "SLOW asha 5", "TRYSPIN "+markup, "jürgen", "玩家", `TRYSPIN "a b"`, `nul\x00\r\n\xff`)
	contains(t, section(page, "findings"), "lock_without_ttl SETNX * * 1", "LOCK.ACQUIRE <id>")
}

func TestStatusPage(t *testing.T) {
	t.Parallel()
	gate, redisAddr := busyGate(t)
	_, page := gate.Get(t, "/")
	expectPage(t, page, redisAddr)
	contains(t, get(t, gate.AdminAddr(), "/other"), "404")

	rewrite(t, gate, patient+"status_page: false")
	testredis.Must(t, gate.Reload())
	contains(t, get(t, gate.AdminAddr(), "/"), "404", "status_page")
	contains(t, get(t, gate.AdminAddr(), "/metrics"), "200")
}

func TestEmptyStatusPage(t *testing.T) {
	t.Parallel()
	_, page := testgate.Start(t, testgate.Options{Audit: true}).Get(t, "/")
	contains(t, page, "embedded store", "audit", "No command has", "No script has", "No call has", "No rule has", "</html>")
}

func TestStatusPageInABrowser(t *testing.T) {
	t.Parallel()
	chromium := testgate.NeedTool(t, "chromium")
	render := func(url string) string {
		t.Helper()
		profile, err := os.MkdirTemp("", "profile") // t.TempDir fails if a child of the browser is still writing.
		testredis.Must(t, err)
		defer func() { _ = os.RemoveAll(profile) }()
		args := []string{
			"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
			"--disable-component-update", "--disable-sync", "--user-data-dir=" + profile, "--dump-dom", url,
		}
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox") // Chromium does not start as root without it.
		}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		dom, err := exec.CommandContext(ctx, chromium, args...).Output()
		testredis.Must(t, err)
		return string(dom)
	}
	gate, redisAddr := busyGate(t)
	expectPage(t, render("http://"+gate.AdminAddr()+"/"), redisAddr)

	naive := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte("<!doctype html><title>atomgate: ready</title><code>" + markup))
	}))
	defer naive.Close()
	contains(t, render(naive.URL), "<title>ran</title>", `<b id="injected">`)
}
