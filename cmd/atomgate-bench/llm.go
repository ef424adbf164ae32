package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

const (
	llmConfig = `quotas:
  rpm: {limit: 60, window: 1m, algorithm: sliding, counts: calls, plans: {pro: 600}, adjustable: true}
  tpm: {limit: 40000, window: 1m, algorithm: bucket, plans: {pro: 40000000}}
  user-rpm: {limit: 10, window: 1m, counts: calls, per: member}
  monthly: {limit: 1000000, window: month, mode: shadow}
  llm: {all: [rpm, tpm, user-rpm, monthly], on_unavailable: allow}
`
	llmClients = 50
	llmDepth   = 16
	llmTakes   = 48_000
	llmCost    = 800
	// llmTakesEach is how many takes a subject gets, which no limit denies.
	llmTakesEach = 5
)

// llm compares one take of a group of four quotas with a script for each of them and a receipt,
// sent together. Its load comes from this program, since redis-benchmark repeats one command.
func llm(ctx context.Context, b *bench) (outcome, error) {
	r, err := newRig(false)
	if err != nil {
		return outcome{}, err
	}
	defer r.close()
	rows := []row{{side: direct}}
	addrs := map[string]string{direct: r.store[0].Addr()}
	var p *proxy
	if b.Sidecar != "" {
		r.config = llmConfig
		if p, err = r.startProxy(ctx, b, sidecar); err != nil {
			return outcome{}, err
		}
		rows = append(rows, row{side: sidecar})
		addrs[sidecar] = p.addr
	}

	const perRound = llmClients * llmDepth
	pipelines := max(1, int(llmTakes*b.Scale)/perRound)
	err = b.interleave(rows, func(via string, share float64) (sample, error) {
		ctx, cancel := b.withinRunTimeout(ctx)
		defer cancel()
		return measureLLM(ctx, r.store, via, addrs[via], max(1, int(float64(pipelines)*share)))
	})
	if err != nil {
		return outcome{}, err
	}
	if p != nil {
		rows[1].memory = p.peakMemory()
	}
	return outcome{rows: rows, about: fmt.Sprintf(
		"QUOTA.TAKE with ID of a sliding, a bucket, a per-member and a shadow quota; direct, four scripts and a SET NX. Clients: %d, depth: %d, takes a run: %s",
		llmClients, llmDepth, grouped(float64(pipelines*perRound)))}, nil
}

// llmTake returns the commands of the nth take, and how many integers their replies hold.
func llmTake(via string, n, subjects int) (commands []string, integers int) {
	subject, member, id := fmt.Sprintf("%012d", n%subjects), fmt.Sprint("u", n%7), fmt.Sprintf("req-%012d", n)
	if via == sidecar {
		return []string{fmt.Sprintf("QUOTA.TAKE llm %s MEMBER %s COST %d ID %s", subject, member, llmCost, id)}, 5
	}
	key := "{" + subject + "}:quota:"
	return []string{
		fmt.Sprintf("SET %sllm#id:%s 1 NX PX 600000", key, id),
		evalsha(slidingScript, fmt.Sprintf("3 %[1]srpm %[1]srpm#override %[1]srpm#bonus 60 60000 %[2]s", key, id)),
		evalsha(bucketScript, fmt.Sprintf("1 %stpm 40000 60000 %d", key, llmCost)),
		evalsha(quotaScript, fmt.Sprintf("1 %suser-rpm#member:%s 10 60000", key, member)),
		evalsha(shadowScript, fmt.Sprintf("1 %smonthly 1000000 2592000000 %d", key, llmCost)),
	}, 16
}

// llmClient returns a client whose pipelines hold the takes from first on.
func llmClient(via string, first, pipelines, subjects int) *loop {
	l := &loop{pipelines: make([][]byte, pipelines)}
	for i := range pipelines * llmDepth {
		commands, integers := llmTake(via, first+i, subjects)
		for _, command := range commands {
			l.pipelines[i/llmDepth] = append(l.pipelines[i/llmDepth], encode(strings.Fields(command)...)...)
		}
		l.depth = llmDepth * len(commands)
		l.receive = expecting(l.depth, content{integers: llmDepth * integers})
	}
	return l
}

// measureLLM has each client send that many pipelines, and checks the result.
func measureLLM(ctx context.Context, st store, via, addr string, pipelines int) (sample, error) {
	if err := st.onAll("FLUSHALL", "SYNC"); err != nil {
		return sample{}, err
	}
	takes := llmClients * pipelines * llmDepth
	loops := make([]*loop, llmClients)
	for i := range loops {
		loops[i] = llmClient(via, i*pipelines*llmDepth, pipelines, takes/llmTakesEach+1)
		var err error
		if loops[i].stream, err = dialStream(ctx, addr); err != nil {
			return sample{}, err
		}
	}

	cpuBefore, err := st.cpuSeconds()
	if err != nil {
		return sample{}, err
	}
	began := time.Now()
	if err := together(ctx, len(loops), func(_ context.Context, i int) error { return loops[i].sendEach() }); err != nil {
		return sample{}, err
	}
	took := time.Since(began)
	cpuAfter, err := st.cpuSeconds()
	if err != nil {
		return sample{}, err
	}

	if err := llmWasCharged(st, takes); err != nil {
		return sample{}, fmt.Errorf("wrong data after %d takes: %w", takes, err)
	}
	var latencies []float64
	for _, l := range loops {
		latencies = append(latencies, l.latencies...)
	}
	return sample{
		throughput:    float64(takes) / took.Seconds(),
		medianLatency: quantile(latencies, 0.5),
		tailLatency:   quantile(latencies, 0.99),
		redisCPU:      (cpuAfter - cpuBefore) * 1e6 / float64(takes),
	}, nil
}

func llmWasCharged(st store, takes int) error {
	receipts, err := st.tally("*#id:*")
	return cmp.Or(err,
		exactly("the number of receipts", receipts.keys, takes),
		sumIsRequests("*:monthly")(st, trial{requests: takes * llmCost}))
}
