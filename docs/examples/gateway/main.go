// This example is an API gateway that meters each request with one take and one settle.
// Which limits apply is up to atomgate.yaml beside it.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const (
	// estimate is the number of tokens that a request reserves before its true cost is known.
	estimate = 800
	// longestRequest is how long a take can be settled.
	longestRequest = "1h"
	// tokenQuota is the enforced quota that counts tokens. The others count requests.
	tokenQuota = "tpm"
)

type gateway struct{ gate *redis.Client }

func main() {
	options, err := redis.ParseURL(cmp.Or(os.Getenv("ATOMGATE_URL"), "redis://127.0.0.1:6380"))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", gateway{redis.NewClient(options)}))
}

func (g gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A real gateway takes these from the caller's credentials.
	org := r.Header.Get("X-Org")
	user := r.Header.Get("X-User")
	plan := cmp.Or(r.Header.Get("X-Plan"), "free")
	id := rand.Text()

	take, err := g.gate.Do(r.Context(), "QUOTA.TAKE", "llm", org, "PLAN", plan, "MEMBER", user, "COST", estimate,
		"ID", id, "KEEP", longestRequest, "DETAIL").Slice()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	allowed := take[0].(int64) == 1
	for _, row := range take[5].([]any) {
		describe(w.Header(), readLimit(row.([]any)), allowed)
	}
	if !allowed {
		if retry := take[3].(int64); retry > 0 {
			w.Header().Set("Retry-After", seconds(retry))
		}
		http.Error(w, "over the limit", http.StatusTooManyRequests)
		return
	}

	tokens := complete(w, r.Body)
	// The work is done, so it is paid for even if the caller has gone.
	ctx := context.WithoutCancel(r.Context())
	// Without PLAN it goes by the limits that the take had, though an override may have ended since.
	err = g.gate.Do(ctx, "QUOTA.SETTLE", "llm", org, id, tokens, "MEMBER", user).Err()
	if err != nil {
		// There may be no take to settle, if it was let through unchecked.
		err = g.gate.Do(ctx, "QUOTA.CHARGE", "llm", org, tokens, "ID", id, "PLAN", plan, "MEMBER", user).Err()
	}
	if err != nil {
		log.Printf("request %s of %q may not be charged its %d tokens: %v", id, org, tokens, err)
	}
}

// limit is one row of a take's DETAIL.
type limit struct {
	name                              string
	size, remaining, retryMS, resetMS int64
}

func readLimit(row []any) limit {
	return limit{row[0].(string), row[2].(int64), row[3].(int64), row[4].(int64), row[5].(int64)}
}

// describe adds a limit to the fields of the IETF's RateLimit draft.
func describe(header http.Header, l limit, allowed bool) {
	if l.resetMS < 0 { // Redis could not be asked.
		return
	}
	if l.name == tokenQuota { // The draft has no unit for tokens, and a client would take them for requests.
		header.Set("Token-Limit", strconv.FormatInt(l.size, 10))
		header.Set("Token-Remaining", strconv.FormatInt(l.remaining, 10))
		return
	}
	header.Add("RateLimit-Policy", fmt.Sprintf("%q;q=%d", l.name, l.size))
	// Retry-After should not come before any t, so a denial shows only the limits that it has to wait for.
	until := l.resetMS
	if !allowed {
		until = l.retryMS
	}
	if until > 0 {
		header.Add("RateLimit", fmt.Sprintf("%q;r=%d;t=%s", l.name, l.remaining, seconds(until)))
	}
}

func seconds(ms int64) string { return strconv.FormatInt((ms+999)/1000, 10) }

// complete stands for the model: it costs one token a word.
func complete(w io.Writer, prompt io.Reader) (tokens int) {
	text, _ := io.ReadAll(io.LimitReader(prompt, 1<<20))
	tokens = len(strings.Fields(string(text)))
	_, _ = fmt.Fprintln(w, tokens, "tokens")
	return tokens
}
