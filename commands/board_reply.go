package commands

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/atomgate/atomgate/internal/resp"
)

// writeScore hides how each server version prints a double.
func writeScore(w *resp.Writer, score resp.Raw) {
	var digits [32]byte
	n, _ := strconv.ParseFloat(string(score.Text()), 64)
	w.Bulk(appendNumber(digits[:0], n))
}

func readScore(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	if reply.IsNil() {
		w.Nil()
	} else {
		writeScore(w, reply)
	}
	return Done
}

func writeEntry(w *resp.Writer, rank int64, member, score resp.Raw) {
	w.Array(3)
	w.Int(rank)
	w.Bulk(member.Text())
	writeScore(w, score)
}

// writeEntries writes a range WITHSCORES that starts at a known place and rank.
// RESP3 sends it in pairs, RESP2 and Lua flat.
func writeEntries(w *resp.Writer, members resp.Raw, place, rank int64, shared bool) Outcome {
	n, cursor := members.Open()
	paired := resp.Raw(cursor).IsList()
	if !paired {
		n /= 2
	}
	w.Array(n)
	var previous resp.Raw
	for i := range int64(n) {
		fields := &cursor
		if paired {
			_, pair := cursor.Next().Open()
			fields = &pair
		}
		member, score := fields.Next(), fields.Next()
		if i > 0 && (!shared || !bytes.Equal(score, previous)) {
			rank = place + i
		}
		writeEntry(w, rank, member, score)
		previous = score
	}
	return Done
}

func readAmong(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	type entry struct {
		place, rank   int64
		member, score resp.Raw
	}
	var entries []entry
	for _, found := range reply.List() {
		_, fields := found.Open()
		entries = append(entries, entry{fields.Next().Int(), fields.Next().Int(), fields.Next(), fields.Next()})
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.place, b.place) })
	w.Array(len(entries))
	for _, e := range entries {
		writeEntry(w, e.rank, e.member, e.score)
	}
	return Done
}

func readSharedRank(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	n, found := reply.Open()
	if n == 0 {
		w.Nil()
		return Done
	}
	_, fields := found.Next().Open()
	fields.Next()
	w.Int(fields.Next().Int())
	return Done
}
