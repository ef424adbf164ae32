package commands

import (
	"errors"

	"github.com/atomgate/atomgate/config"
)

// newHolds returns the guard that checks a lock's token. It marks that argument as secret.
func (t *Table) newHolds(cfg config.Holds, params []param) (guard, error) {
	if cfg.Lock == "" || cfg.Token == "" {
		return guard{}, errors.New("holds needs both lock and token")
	}
	finder := paramFinder{params: params}
	lock := finder.find("holds.lock", cfg.Lock, "id")
	token := finder.find("holds.token", cfg.Token, "string")
	if finder.err != nil {
		return guard{}, finder.err
	}
	params[token].Secret = true
	plan := func(p *Planner, _ *Plan, values [][]byte) func([]byte) {
		p.keys.Add(p.mainKey(t.layout.lock, values[lock]))
		p.args.Add(values[token])
		return nil
	}
	return guard{name: "holds", keys: []string{string(t.layout.lock.fill(nil, []byte("<"+cfg.Lock+">")))}, plan: plan}, nil
}
