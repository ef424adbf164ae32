package stats

import (
	"reflect"
	"strings"
	"testing"
)

func TestJoin(t *testing.T) {
	// The fields of two masters and of both together, with spaces for line ends.
	for _, c := range []struct{ a, b, want string }{
		{"blocked_clients:2", "blocked_clients:3", "blocked_clients:5"},
		{"total_net_input_bytes:9007199254740993", "total_net_input_bytes:2", "total_net_input_bytes:9007199254740995"},
		{"used_cpu_sys:0.250000", "used_cpu_sys:1.500001", "used_cpu_sys:1.750001"},
		{"used_memory:1048576 used_memory_human:1.00M", "used_memory:524288 used_memory_human:512.00K", "used_memory:1572864 used_memory_human:1.50M"},
		{"maxmemory:100 maxmemory_human:100B", "maxmemory:200 maxmemory_human:200B", "maxmemory:300 maxmemory_human:300B"},
		{"maxmemory:100", "maxmemory:0", "maxmemory:0"},
		{"used_memory_peak:1 used_memory_peak_human:1B", "used_memory_peak:1 used_memory_peak_human:1B", ""},
		{"mem_fragmentation_ratio:1.00 total_system_memory:8 pubsub_channels:1 novel:1", "mem_fragmentation_ratio:1.00 total_system_memory:8 pubsub_channels:1 novel:1", ""},
		{"latest_fork_usec:900 rdb_last_save_time:20", "latest_fork_usec:1000 rdb_last_save_time:100", "latest_fork_usec:1000 rdb_last_save_time:20"},
		{"rdb_last_bgsave_status:ok", "rdb_last_bgsave_status:err", "rdb_last_bgsave_status:err"},
		{"mem_allocator:libc hz:10", "mem_allocator:libc hz:20", "mem_allocator:libc"},
		{"db0:keys=5,expires=1,avg_ttl=100", "db0:keys=7,expires=3,avg_ttl=500", "db0:keys=12,expires=4,avg_ttl=400"},
		{"", "db0:keys=7,expires=0,avg_ttl=0", "db0:keys=7,expires=0,avg_ttl=0"},
		{"db0_distrib_strings_sizes:1=1,2=4", "db0_distrib_strings_sizes:2=1,1K=2", "db0_distrib_strings_sizes:1=1,2=5,1K=2"},
		{"cmdstat_get:calls=1,usec=7,usec_per_call=7.00", "cmdstat_get:calls=3,usec=3,usec_per_call=1.00", "cmdstat_get:calls=4,usec=10,usec_per_call=2.50"},
		{"latency_percentiles_usec_get:p50=1.003", "latency_percentiles_usec_get:p50=1.003", ""},
		{"module:name=a module:name=b", "module:name=b", "module:name=b"},
	} {
		report := func(fields string) Report { return Parse("# Stats\r\n" + strings.ReplaceAll(fields, " ", "\r\n")) }
		if got := Join([]Report{report(c.a), report(c.b)}); !reflect.DeepEqual(got, report(c.want)) {
			t.Errorf("%q and %q gave %v, want %q", c.a, c.b, got, c.want)
		}
	}
}

func TestParseKeepsNoAddress(t *testing.T) {
	got := Parse(strings.Join([]string{
		"# Server", "tcp_port:7001", "config_file:/etc/redis/7001.conf", "listener0:name=tcp,bind=10.0.0.1,port=7001", "arch_bits:64", "",
		"# Replication", "master_host:10.0.0.2", "master_port:7002", "connected_slaves:1", "slave0:ip=10.0.0.3,port=7003", "",
		"# search_coordinator", "peer:10.0.0.4:7004", "",
		"# Keyspace", "",
	}, "\r\n"))
	want := Report{"Server": {{"arch_bits", "64"}}, "Replication": {{"connected_slaves", "1"}}, "Keyspace": nil}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
