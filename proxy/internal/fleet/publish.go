package fleet

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

// The parts of a fleet's data. docs/storage.md describes them.
const (
	membersPart = "members"
	countsPart  = "counts"
	lastPart    = "last"
	scriptsPart = "scripts:"
	configPart  = "config:"
)

type presence bool

const (
	staying presence = true
	leaving presence = false
)

func millis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }

func (f *Fleet) publish(ctx context.Context, stays presence) error {
	s := f.Setup()
	if s.Key == nil {
		return ErrNoFleet
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	members := s.Key(membersPart)
	if members != f.members {
		f.members = members
		f.sent = map[finding.Kind]int64{}
	}
	return upstream.Control(f.control, members, func(client *redis.Client) error {
		now := f.Upstream.Now([]byte(members))
		// This goes first, so that counts are sent only to a Redis that has just taken a write.
		if err := announce(ctx, f, client, s, now, stays); err != nil {
			return err
		}
		return addFindings(ctx, f, client, s, now)
	})
}

func announce(ctx context.Context, f *Fleet, client *redis.Client, s Setup, now time.Time, stays presence) error {
	s.ID = f.ID
	entry, _ := json.Marshal(s.Member)
	scripts, config := f.sharedScripts(), s.Key(configPart+s.Hash)
	var wasListed *redis.IntCmd
	var hasConfig *redis.BoolCmd
	_, err := client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		wasListed = tx.ZRem(ctx, f.members, f.listed)
		tx.ZRemRangeByScore(ctx, f.members, "-inf", millis(now.Add(-memberLife)))
		if stays == leaving {
			return tx.Del(ctx, s.Key(scriptsPart+f.ID)).Err()
		}
		tx.ZAdd(ctx, f.members, redis.Z{Score: float64(now.UnixMilli()), Member: entry})
		tx.Expire(ctx, f.members, memberLife)
		hasConfig = tx.Expire(ctx, config, memberLife)
		return tx.Set(ctx, s.Key(scriptsPart+f.ID), scripts, memberLife).Err()
	})
	if err != nil {
		return err
	}
	// What has removed the entry, such as a FLUSHDB, may have removed the findings too.
	f.unsure = f.unsure || wasListed.Val() == 0
	f.listed = string(entry)
	if stays == leaving || hasConfig.Val() {
		return nil
	}
	entries, _ := json.Marshal(s.Entries())
	return client.Set(ctx, config, entries, memberLife).Err()
}

func (f *Fleet) sharedScripts() []byte {
	summaries := f.Budget.Summaries()
	summaries = summaries[:min(len(summaries), maxScripts)]
	for i := range summaries {
		summaries[i].FirstLine = finding.LuaShape(summaries[i].FirstLine)
	}
	text, _ := json.Marshal(summaries)
	return text
}

// addFindings adds what is new since the last time. After a failure a count is not added again, since it may
// have been; it is only raised to this sidecar's own, so that no finding is missed.
func addFindings(ctx context.Context, f *Fleet, client *redis.Client, s Setup, now time.Time) error {
	counts, last := s.Key(countsPart), s.Key(lastPart)
	tx := client.TxPipeline()
	for _, found := range f.Report.Findings() {
		more := found.Count - f.sent[found.Kind]
		if more == 0 && !f.unsure {
			continue
		}
		f.sent[found.Kind] = found.Count
		used := now.Add(-time.Duration(found.Age) * time.Second)
		own := float64(found.Count)
		found.Count, found.Age = 0, 0
		entry, _ := json.Marshal(found)
		tx.ZIncrBy(ctx, counts, float64(more), string(entry))
		if f.unsure {
			tx.ZAddGT(ctx, counts, redis.Z{Score: own, Member: entry})
		}
		tx.ZAdd(ctx, last, redis.Z{Score: float64(used.UnixMilli()), Member: entry})
	}
	if tx.Len() == 0 {
		return nil
	}
	tx.Expire(ctx, counts, findingLife)
	tx.Expire(ctx, last, findingLife)
	old := tx.ZRangeByScore(ctx, last, &redis.ZRangeBy{Min: "-inf", Max: millis(now.Add(-findingLife))})
	excess := tx.ZRange(ctx, last, 0, -maxFindings-1)
	_, err := tx.Exec(ctx)
	f.unsure = err != nil
	if err != nil {
		return err
	}
	for _, entry := range append(old.Val(), excess.Val()...) {
		tx.ZRem(ctx, counts, entry)
		tx.ZRem(ctx, last, entry)
	}
	_, err = tx.Exec(ctx)
	return err
}
