package topology

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// rangesOf gives a slot to each node, which is written ENDPOINT:PORT, or ENDPOINT:PORT=IP with its metadata.
func rangesOf(nodes string) (ranges []redis.ClusterSlot) {
	for i, text := range strings.Fields(nodes) {
		addr, ip, _ := strings.Cut(text, "=")
		node := redis.ClusterNode{ID: strconv.Itoa(i), Addr: addr, NetworkingMetadata: map[string]string{"ip": ip}}
		ranges = append(ranges, redis.ClusterSlot{Start: i, End: i, Nodes: []redis.ClusterNode{node}})
	}
	return ranges
}

func TestEndpoints(t *testing.T) {
	for _, test := range []struct{ source, nodes, want string }{
		{"seed:1", "a:1 [::1]:2", "[a:1 [::1]:2]"},
		{"seed:1", "?:1=10.0.0.1 ?:1=10.0.0.2 c:1=10.0.0.3", "[10.0.0.1:1 10.0.0.2:1 c:1]"},
		{"seed:1", "?:1 ?:2", "[seed:1 seed:2]"},
		{"seed:1", ":1=10.0.0.1 :2=10.0.0.2", "[seed:1 seed:2]"},
		{"seed:1", ":1=10.0.0.1 :1=10.0.0.2", "[10.0.0.1:1 10.0.0.2:1]"},
		{"seed:1", "seed:1 :0 :0", "[seed:1 seed:0]"},
		{"seed:1", "proxy:1 proxy:1", "[proxy:1]"},
		{"/r.sock", ":1", "[/r.sock]"},
		{"/r.sock", ":1=10.0.0.1 :2=10.0.0.2", "[10.0.0.1:1 10.0.0.2:2]"},
		{"seed:1", "?:1 ?:1", "cluster-announce-hostname"},
		{"seed:1", "?:1 seed:1", "cluster-announce-hostname"},
	} {
		ranges := rangesOf(test.nodes)
		_, err := readMembers(ranges, test.source)
		got := fmt.Sprint(assignSlots(new(Map), ranges))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s from %s gave %s, want %s", test.nodes, test.source, got, test.want)
		}
	}
}

func TestWhomARedirectNames(t *testing.T) {
	cluster, err := readMembers(rangesOf("a:1=10.0.0.1 b:1=10.0.0.2 c:2 d:2 [::1]:3"), "a:1")
	if err != nil {
		t.Fatal(err)
	}
	cluster.addSlotless("0 10.0.0.1:1@9,a master\nnew 10.0.0.9:4@9,fresh master\n")
	for redirect, want := range map[string]string{
		"b:1": "b:1", "10.0.0.2:1": "b:1", "::1:3": "[::1]:3", "fresh:4": "fresh:4", "10.0.0.9:4": "10.0.0.9:4",
		"?:1": "b:1", ":1": "b:1", "?:4": "10.0.0.9:4",
		"?:2": "", "?:5": "", "stranger:1": "", "b:2": "",
	} {
		if got := cluster.named(redirect, "a:1"); got != want {
			t.Errorf("%s gave %q, want %q", redirect, got, want)
		}
	}
}
