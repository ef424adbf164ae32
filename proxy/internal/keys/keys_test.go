package keys

import (
	"strconv"
	"testing"
	"time"
)

func TestAHotKeyStandsOutOfManyAndThenCools(t *testing.T) {
	var w Watch
	now := time.Now()
	for i := range 200_000 {
		key := "cold:" + strconv.Itoa(i)
		if i%100 == 0 {
			key = "hot"
		}
		w.Hot.Count(Sample{Name: []byte(key), Amount: 1, At: now})
	}
	if top := w.Hot.List(now)[0]; top.Name != "hot" || top.Amount > 2000 || top.Amount < 1500 {
		t.Errorf("the hottest is %+v", top)
	}
	if left := w.Hot.List(now.Add(time.Hour)); left != nil {
		t.Errorf("after an hour: %+v", left)
	}
}

func TestTheBiggestKeysStay(t *testing.T) {
	var w Watch
	now := time.Now()
	for i := range int64(1000) {
		size := i * 37 % 1000
		w.Big.Note(Sample{Name: []byte(strconv.FormatInt(size%500, 10)), Amount: size, At: now})
	}
	if got := w.Big.List(now); len(got) != Listed || got[0] != (Key{Name: "499", Amount: 999}) || got[Listed-1].Amount != 1000-Listed {
		t.Errorf("got %+v", got)
	}
	if left := w.Big.List(now.Add(2 * time.Hour)); left != nil {
		t.Errorf("after two hours: %+v", left)
	}
}

func TestAKeyNamesWhoUsesItMost(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		usual func(i int) string
		other string
	}{
		"another client":        {func(int) string { return "web a:1" }, "cron a:2"},
		"under the same name":   {func(int) string { return "web a:1" }, "web a:2"},
		"without names":         {func(int) string { return "a:1" }, "a:2"},
		"a pool of connections": {func(i int) string { return "web a:" + strconv.Itoa(i%20) }, "cron a:99"},
	} {
		var hot Ranking
		for i := range 1500 {
			hot.Count(Sample{Name: []byte("k"), Use: Use{"GET", c.usual(i)}, Amount: 1, At: now})
		}
		hot.Count(Sample{Name: []byte("k"), Use: Use{"SET", c.other}, Amount: 2, At: now})
		if top := hot.List(now)[0]; top.Client == c.other || top.Command != "GET" {
			t.Errorf("%s: %+v", name, top)
		}
	}
}

func TestAStuckHoldStaysListed(t *testing.T) {
	var waits Waits
	now := time.Now()
	wait := func(name string) func() {
		return waits.Begin(Sample{Name: []byte(name), Scope: Scope{Of: "lock"}, Amount: 1, At: now})
	}
	for range 100 {
		wait("busy")()
	}
	wait("stuck")()
	end := wait("stuck")
	if got := waits.List(now); len(got) != 2 || got[0].Name != "stuck" || got[0].Amount != 2 || got[1].Amount != 100 {
		t.Errorf("got %+v", got)
	}
	if got := waits.List(now.Add(time.Hour)); len(got) != 1 || got[0].Waiting != 1 || got[0].Since != now {
		t.Errorf("after an hour: %+v", got)
	}
	if end(); len(waits.open) != 0 {
		t.Errorf("%d holds are still kept", len(waits.open))
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	var denied Ranking
	sample := Sample{Name: []byte("acme"), Member: []byte("asha"), Scope: Scope{Of: "api", Per: "user"}, Amount: 1, At: time.Now()}
	if n := testing.AllocsPerRun(100, func() { denied.Count(sample) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
