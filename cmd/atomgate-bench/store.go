package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/internal/launch"
)

// store is the masters, reached directly to fill and inspect them.
type store []*launch.Server

func (st store) onAll(args ...string) error {
	for _, master := range st {
		if _, err := master.Do(args...); err != nil {
			return err
		}
	}
	return nil
}

// infoSum adds up fields of an INFO section over all masters.
func (st store) infoSum(section string, names ...string) (float64, error) {
	var sum float64
	for _, master := range st {
		info, err := master.Info(section)
		if err != nil {
			return 0, err
		}
		for _, name := range names {
			value, err := strconv.ParseFloat(info[name], 64)
			if err != nil {
				return 0, fmt.Errorf("INFO field %s: %w", name, err)
			}
			sum += value
		}
	}
	return sum, nil
}

func (st store) cpuSeconds() (float64, error) {
	return st.infoSum("cpu", "used_cpu_user", "used_cpu_sys")
}

// integer runs a command on the first master.
func (st store) integer(args ...string) (int, error) {
	text, err := st[0].Text(args...)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}

type tally struct{ keys, sum, most int }

func (st store) tally(pattern string) (tally, error) {
	var total tally
	for _, master := range st {
		reply, err := master.Do("EVAL", tallyScript, "0", pattern)
		if err != nil {
			return tally{}, err
		}
		var t tally
		if _, err := fmt.Sscan(strings.Join(reply, " "), &t.keys, &t.sum, &t.most); err != nil {
			return tally{}, fmt.Errorf("tally %q: %w", reply, err)
		}
		total = tally{total.keys + t.keys, total.sum + t.sum, max(total.most, t.most)}
	}
	return total, nil
}

// fillKeys stores value under every key that the template can draw.
func fillKeys(template, value string) func(store) error {
	return fillFirstKeys(keyCount, template, value)
}

func fillFirstKeys(count int, template, value string) func(store) error {
	prefix, suffix, _ := strings.Cut(template, random)
	return func(st store) error {
		return st.onAll("EVAL", fillKeysScript, "0", prefix, suffix, strconv.Itoa(count), value)
	}
}

// fillBoards makes a board of each size, which is a multiple of keyCount.
func fillBoards(script string, sizes ...int) func(store) error {
	return func(st store) error {
		for _, size := range sizes {
			for first := 0; first < size; first += keyCount {
				err := st.onAll("EVAL", script, "1", boardKey(size), strconv.Itoa(first), strconv.Itoa(keyCount), strconv.Itoa(size))
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
}
