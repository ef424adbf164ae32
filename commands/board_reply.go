package commands

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/atomgate/atomgate/internal/resp"
)

// exactDigits is how many a whole number may have for a double to hold it, and for every server to print it alike.
const exactDigits = 15

// writeScore hides how each server version prints a double.
func writeScore(w *resp.Writer, score resp.Raw) {
	text := score.Text()
	if _, whole := resp.ParseInt(text); whole && len(text) <= exactDigits {
		w.Bulk(text)
		return
	}
	var digits [32]byte
	n, _ := strconv.ParseFloat(string(text), 64)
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

func readSubmit(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	_, fields := reply.Open()
	w.Array(4)
	w.Int(fields.Next().Int())
	if rank := fields.Next(); rank.IsNil() {
		w.Nil()
	} else {
		w.Int(rank.Int())
	}
	readScore(w, fields.Next(), 0)
	w.Int(fields.Next().Int())
	return Done
}

type entry struct {
	place, rank         int64
	member, score, data resp.Raw
}

func (b *board) writeEntry(w *resp.Writer, e entry) {
	if b.data {
		w.Array(4)
	} else {
		w.Array(3)
	}
	w.Int(e.rank)
	w.Bulk(e.member.Text())
	writeScore(w, e.score)
	switch {
	case !b.data:
	case e.data.IsNil():
		w.Nil()
	default:
		w.Bulk(e.data.Text())
	}
}

// writeEntries writes a range WITHSCORES that starts at a known place and rank.
// RESP3 sends it in pairs, RESP2 and Lua flat.
func (b *board) writeEntries(w *resp.Writer, members, data resp.Raw, place, rank int64) Outcome {
	_, each := data.Open()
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
		if i > 0 && (!b.shared || !bytes.Equal(score, previous)) {
			rank = place + i
		}
		b.writeEntry(w, entry{rank: rank, member: member, score: score, data: each.Next()})
		previous = score
	}
	return Done
}

func (b *board) readAmong(w *resp.Writer, reply resp.Raw, _ int) Outcome {
	var entries []entry
	for _, found := range reply.List() {
		_, fields := found.Open()
		entries = append(entries, entry{fields.Next().Int(), fields.Next().Int(), fields.Next(), fields.Next(), fields.Next()})
	}
	slices.SortFunc(entries, func(x, y entry) int { return cmp.Compare(x.place, y.place) })
	w.Array(len(entries))
	for _, e := range entries {
		b.writeEntry(w, e)
	}
	return Done
}

func readRank(w *resp.Writer, reply resp.Raw, _ int) Outcome {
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
