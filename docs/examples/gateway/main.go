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

// estimate is the number of tokens that a request reserves before its true cost is known.
const estimate = 800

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

	take, err := g.gate.Do(r.Context(), "QUOTA.TAKE", "llm", org, "PLAN", plan, "MEMBER", user, "COST", estimate, "ID", id, "DETAIL").Slice()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	setRateLimit(w.Header(), take[5].([]any))
	if take[0].(int64) == 0 {
		if retry := take[3].(int64); retry > 0 {
			w.Header().Set("Retry-After", seconds(retry))
		}
		http.Error(w, "over the limit", http.StatusTooManyRequests)
		return
	}

	tokens := complete(w, r.Body)
	// The work is done, so it is paid for even if the caller has gone.
	ctx := context.WithoutCancel(r.Context())
	err = g.gate.Do(ctx, "QUOTA.SETTLE", "llm", org, id, tokens, "PLAN", plan, "MEMBER", user).Err()
	if err != nil {
		log.Printf("request %s stays at its estimate: %v", id, err)
	}
}

// setRateLimit reads rows of name, allowed, limit, remaining, retry_after_ms and reset_ms.
func setRateLimit(header http.Header, rows []any) {
	for _, row := range rows {
		field := row.([]any)
		reset := field[5].(int64)
		if reset < 0 { // Redis could not be asked.
			continue
		}
		header.Add("RateLimit-Policy", fmt.Sprintf("%q;q=%d", field[0], field[2]))
		header.Add("RateLimit", fmt.Sprintf("%q;r=%d;t=%s", field[0], field[3], seconds(reset)))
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
