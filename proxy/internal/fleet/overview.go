package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/finding"
)

// Overview is the fleet at one time.
type Overview struct {
	Members  []Member
	Findings []finding.Finding
	// Entries has those of each config's hash, if there are several. A sidecar of an earlier release shares none.
	Entries map[string]map[string]string
}

// Overview reads all that the status page shows.
func (f *Fleet) Overview(ctx context.Context) (o Overview, err error) {
	err = read(ctx, f, func(v view) (err error) {
		if o.Members, err = v.members(); err != nil {
			return err
		}
		if o.Findings, err = v.findings(); err != nil {
			return err
		}
		o.Entries, err = v.configs(o.Members)
		return err
	})
	return o, err
}

func (v view) configs(members []Member) (map[string]map[string]string, error) {
	reads := v.client.Pipeline()
	texts := map[string]*redis.StringCmd{}
	for _, m := range members {
		if texts[m.Hash] == nil {
			texts[m.Hash] = reads.Get(v.ctx, v.key(configPart+m.Hash))
		}
	}
	if len(texts) < 2 {
		return nil, nil
	}
	if _, err := reads.Exec(v.ctx); err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	configs := map[string]map[string]string{}
	for hash, text := range texts {
		var entries map[string]string
		if json.Unmarshal([]byte(text.Val()), &entries) == nil {
			configs[hash] = entries
		}
	}
	return configs, nil
}

// Host is the name of the member's machine, which starts its ID.
func (m Member) Host() string { return m.ID[:max(strings.LastIndexByte(m.ID, '-'), 0)] }
