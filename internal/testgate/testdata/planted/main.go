// Planted stands in for a sidecar with two bugs: /race has a data race, and /stale reads a buffer after its reset.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"sync"

	"github.com/atomgate/atomgate/internal/poison"
)

func main() {
	flag.String("listen", "", "")
	admin := flag.String("admin", "", "")
	flag.Parse()
	http.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/race", func(w http.ResponseWriter, _ *http.Request) {
		count := 0
		var other sync.WaitGroup
		other.Go(func() { count++ })
		count++
		other.Wait()
		fmt.Fprint(w, count)
	})
	http.HandleFunc("/stale", func(w http.ResponseWriter, _ *http.Request) {
		reply := []byte("+OK")
		poison.Reset(reply)
		fmt.Fprintf(w, "%x", reply)
	})
	log.Fatal(http.ListenAndServe(*admin, nil))
}
