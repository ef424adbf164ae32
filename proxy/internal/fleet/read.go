package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/budget"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// view is one reading of the fleet's data. An entry that cannot be decoded is a later release's, and is passed over.
type view struct {
	ctx    context.Context
	client *redis.Client
	key    func(part string) string
	now    time.Time
}

// read publishes first, so that the answer has this sidecar's latest. A Redis that takes no writes can still be read.
func read(ctx context.Context, f *Fleet, look func(view) error) error {
	s := f.Setup()
	if s.Key == nil {
		return ErrNoFleet
	}
	_ = f.publish(ctx, staying)
	members := s.Key(membersPart)
	err := upstream.Control(f.control, members, func(client *redis.Client) error {
		return look(view{ctx, client, s.Key, f.Upstream.Now([]byte(members))})
	})
	if err != nil {
		return errs.Unavailable("the fleet's data could not be read (" + err.Error() + ")")
	}
	return nil
}

func (v view) since(score float64) time.Duration {
	return max(v.now.Sub(time.UnixMilli(int64(score))), 0)
}

// entries returns a sorted set's scores.
func (v view) entries(part string) (map[string]float64, error) {
	all, err := v.client.ZRangeWithScores(v.ctx, v.key(part), 0, -1).Result()
	scores := map[string]float64{}
	for _, z := range all {
		scores[z.Member.(string)] = z.Score
	}
	return scores, err
}

func (v view) members() (members []Member, err error) {
	entries, err := v.entries(membersPart)
	for entry, at := range entries {
		m := Member{Age: v.since(at)}
		if json.Unmarshal([]byte(entry), &m) == nil && m.Age < memberLife {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Age, b.Age)) })
	return slices.CompactFunc(members, func(a, b Member) bool { return a.ID == b.ID }), err
}

// Members lists the sidecars by id.
func (f *Fleet) Members(ctx context.Context) (members []Member, err error) {
	err = read(ctx, f, func(v view) (err error) {
		members, err = v.members()
		return err
	})
	return members, err
}

func (v view) findings() ([]finding.Finding, error) {
	counts, countsErr := v.entries(countsPart)
	last, lastErr := v.entries(lastPart)
	var all []finding.Finding
	for entry, count := range counts {
		var found finding.Finding
		if age := v.since(last[entry]); json.Unmarshal([]byte(entry), &found) == nil && age < findingLife {
			found.Count, found.Age = int64(count), int64(age.Seconds())
			all = append(all, found)
		}
	}
	return finding.Merge(all), cmp.Or(countsErr, lastErr)
}

// Findings lists those of all sidecars, also of ones that have ended.
func (f *Fleet) Findings(ctx context.Context) (findings []finding.Finding, err error) {
	err = read(ctx, f, func(v view) (err error) {
		findings, err = v.findings()
		return err
	})
	return findings, err
}

// Scripts lists the worst of each member's scripts.
func (f *Fleet) Scripts(ctx context.Context) ([]budget.Summary, error) {
	var all []budget.Summary
	err := read(ctx, f, func(v view) error {
		members, err := v.members()
		if err != nil {
			return err
		}
		reads := v.client.Pipeline()
		var texts []*redis.StringCmd
		for _, m := range members {
			texts = append(texts, reads.Get(ctx, v.key(scriptsPart+m.ID)))
		}
		if _, err := reads.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		for _, text := range texts {
			var summaries []budget.Summary
			if json.Unmarshal([]byte(text.Val()), &summaries) == nil {
				all = append(all, summaries...)
			}
		}
		return nil
	})
	return budget.Merge(all), err
}
