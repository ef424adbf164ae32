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
		w.Hot(Sample{Key: []byte(key), Amount: 1, At: now})
	}
	if top := w.Hottest(now)[0]; top.Name != "hot" || top.Amount > 2000 || top.Amount < 1500 {
		t.Errorf("the hottest is %+v", top)
	}
	if left := w.Hottest(now.Add(time.Hour)); left != nil {
		t.Errorf("after an hour: %+v", left)
	}
}

func TestTheBiggestKeysStay(t *testing.T) {
	var w Watch
	now := time.Now()
	for i := range int64(1000) {
		size := i * 37 % 1000
		w.Big(Sample{Key: []byte(strconv.FormatInt(size%500, 10)), Amount: size, At: now})
	}
	if got := w.Biggest(now); len(got) != Listed || got[0] != (Key{Name: "499", Amount: 999}) || got[Listed-1].Amount != 1000-Listed {
		t.Errorf("got %+v", got)
	}
	if left := w.Biggest(now.Add(2 * time.Hour)); left != nil {
		t.Errorf("after two hours: %+v", left)
	}
}
