package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/atomgate/atomgate/internal/calendar"
	"github.com/atomgate/atomgate/internal/units"
)

var hashPattern = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

// problems gathers everything that is wrong, so that one run of check shows it all.
type problems []error

func (p *problems) addIf(wrong bool, key, cause string) {
	if wrong {
		*p = append(*p, errors.New(key+" "+cause))
	}
}

func (p *problems) between(key string, n, low, high Int) {
	p.addIf(n < low || n > high, key, fmt.Sprintf("must be from %d to %d, not %d", low, high, n))
}

// oneOf checks a keyword that may be left out.
func (p *problems) oneOf(key string, word Word, allowed ...string) {
	p.addIf(word != "" && !slices.Contains(allowed, string(word)),
		key, fmt.Sprintf("must be %s, not %q", strings.Join(allowed, " or "), word))
}

func (p *problems) zone(key, name string, calendarUsed bool) {
	if _, err := calendar.LoadZone(cmp.Or(name, "UTC")); err != nil {
		p.addIf(true, key, fmt.Sprintf("%q %v", name, err))
	}
	p.addIf(name != "" && !calendarUsed, key, "has no effect without a calendar unit such as day")
}

func (p *problems) address(key, addr string) {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if strings.Contains(addr, "@") {
		p.addIf(true, key, "must be HOST:PORT, with no user or password")
		return
	}
	p.addIf(err != nil, key, fmt.Sprintf("must be HOST:PORT, such as 127.0.0.1:6380, not %q", addr))
}

// IsLocal reports whether only this machine can reach a listener's address.
func IsLocal(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	ip, err := netip.ParseAddr(host)
	loopback := strings.EqualFold(host, "localhost") || (err == nil && ip.IsLoopback())
	return loopback || strings.HasPrefix(addr, "unix:")
}

func (c *Config) validate() error {
	var p problems
	c.validateNetwork(&p)
	c.validatePorts(&p)
	c.validateUpstream(&p)
	c.validateQuotas(&p)
	c.validateBoards(&p)
	c.validateSemaphores(&p)
	c.validateUsers(&p)
	p.between("locks.replicas", c.Locks.Replicas, 0, 100)
	c.validatePolicy(&p)
	p.addIf(c.Fleet.Name != "" && !namePattern.MatchString(c.Fleet.Name), "fleet.name", nameRule)
	p.oneOf("budget.action", c.Budget.Action, "log", "quarantine")
	p.between("budget.log_len", c.Budget.LogLen, 0, MaxLogLen)
	p.between("budget.strikes", c.Budget.Strikes, 1, math.MaxInt32)
	p.between("limits.max_clients", c.Limits.MaxClients, 1, math.MaxInt32)
	p.addIf(c.Limits.MaxRequest < 1<<10 || c.Limits.MaxRequest > 512<<20,
		"limits.max_request", "must be from 1KiB to 512MiB, the most that Redis takes")
	p.addIf(c.Limits.MaxClientOutput < 1<<10, "limits.max_client_output", "must be at least 1KiB")
	p.addIf(c.Limits.Memory != 0 && c.Limits.Memory < MinMemory, "limits.memory", "must be at least 32MiB")
	return errors.Join(p...)
}

// MinMemory is the least limits.memory.
const MinMemory = 32 << 20

// MaxLogLen bounds the slow log.
const MaxLogLen = 10000

func (c *Config) validateNetwork(p *problems) {
	if path, unix := strings.CutPrefix(c.Listen, "unix:"); !unix || path == "" {
		p.address("listen", c.Listen)
	}
	if c.Announce != "" {
		p.address("announce", c.Announce)
	}
	if c.Admin != AdminOff {
		p.address("admin", c.Admin)
	}
	if len(*p) == 0 && !IsLocal(c.Listen) {
		p.addIf(c.Upstream.URL == Embedded, "listen", fmt.Sprintf(
			"%s is not loopback, and the embedded store is private to one process; give an upstream", c.Listen))
		p.addIf(len(c.Users) == 0 && !c.Source.AllowAnonymous, "listen", fmt.Sprintf(
			"%s is not loopback, so it needs users, or --allow-anonymous", c.Listen))
	}
	halfPair := (c.TLS.Cert == "") != (c.TLS.Key == "")
	onlyClientCA := c.TLS.ClientCA != "" && c.TLS.Cert == ""
	p.addIf(halfPair || onlyClientCA, "tls", "needs both cert and key")
}

func (c *Config) validatePorts(p *problems) {
	const key, needsTCP = "shard_ports", "needs a listen of the form HOST:PORT"
	onSocket := strings.HasPrefix(c.Listen, "unix:")
	p.addIf(c.ReusePort && onSocket, "reuse_port", needsTCP)
	p.addIf(c.ReusePort && c.Admin == c.Listen && !strings.HasSuffix(c.Listen, ":0"), "admin", "must differ from listen")
	ports, err := units.ParsePorts(c.ShardPorts)
	p.addIf(err != nil, key, fmt.Sprintf("%q %v", c.ShardPorts, err))
	if ports.Count == 0 {
		return
	}
	p.addIf(onSocket, key, needsTCP)
	p.addIf(!c.DropIn, key, "needs drop_in")
	p.addIf(c.Upstream.URL == Embedded || c.Upstream.Sentinel.Master != "", key, "needs an upstream that is a cluster")
	for _, addr := range []string{c.Listen, c.Admin} {
		_, port, _ := net.SplitHostPort(addr)
		n, _ := strconv.Atoi(port)
		p.addIf(ports.Has(n), key, "must leave out the port of "+addr)
	}
}

func (c *Config) validateUpstream(p *problems) {
	p.addIf((c.Upstream.Cert == "") != (c.Upstream.Key == ""), "upstream", "needs both cert and key, or neither")
	p.addIf(c.Upstream.InsecureSkipVerify && c.Upstream.CA != "", "upstream.ca", "has no effect with insecure_skip_verify; leave one out")
	name := c.Upstream.ServerName
	p.addIf(strings.ContainsAny(name, ":/@, ") && net.ParseIP(name) == nil, "upstream.server_name", "must be one host name, with no scheme or port")
	p.addIf(len(c.Upstream.Seeds) > 0 && c.Upstream.URL == Embedded, "upstream.seeds", "cannot go with url: embedded")
	for _, addr := range c.Upstream.Seeds {
		p.address("upstream.seeds", addr)
	}

	sentinel := c.Upstream.Sentinel
	p.addIf((sentinel.Master == "") != (len(sentinel.Addrs) == 0), "upstream.sentinel", "needs both master and addrs")
	p.addIf(sentinel.Username != "" && sentinel.Master == "", "upstream.sentinel.username", "is for the sentinels; Redis's user goes in upstream.url")
	p.addIf(sentinel.Master != "" && c.Upstream.URL == Embedded, "upstream.sentinel", "cannot go with url: embedded")
	p.addIf(c.Upstream.URL == "" && sentinel.Master == "" && len(sentinel.Addrs) == 0,
		"upstream.url", "is missing; give redis://HOST:PORT, or embedded for the in-memory store")
	for _, addr := range sentinel.Addrs {
		p.address("upstream.sentinel.addrs", addr)
	}
}

func (c *Config) validateBoards(p *problems) {
	for i, board := range c.Boards {
		key := fmt.Sprintf("boards[%d]", i)
		p.addIf(board.Match == "", key, "needs a match")
		p.oneOf(key+".order", board.Order, "desc", "asc")
		p.oneOf(key+".ties", board.Ties, "distinct", "shared", "first")
		p.oneOf(key+".period", board.Period, "day", "week", "month")
		p.between(key+".max_size", board.MaxSize, 0, math.MaxUint32)
		p.zone(key+".timezone", board.Timezone, board.Period != "")
		if board.Grace != nil {
			board.validateGrace(p, key+".grace")
		}
		if board.Keep != nil {
			p.addIf(board.Period == "", key+".keep", "has no effect without a period")
			p.between(key+".keep", *board.Keep, 0, 1000)
		}
	}
}

func (b Board) validateGrace(p *problems, key string) {
	days, periodic := map[Word]Int{"day": 1, "week": 7, "month": 28}[b.Period]
	kept := Delay(*cmp.Or(b.Keep, new(Int(1)))*days) * Delay(units.Day)
	p.addIf(b.Period == "", key, "has no effect without a period")
	p.addIf(periodic && *b.Grace >= kept, key, "must end while its period is still kept; shorten it, or raise keep")
}

// MaxHolders bounds the holders of one semaphore.
const MaxHolders = 10000

func (c *Config) validateSemaphores(p *problems) {
	for i, semaphore := range c.Semaphores {
		key := fmt.Sprintf("semaphores[%d]", i)
		p.addIf(semaphore.Match == "", key, "needs a match")
		p.addIf(semaphore.Max == nil, key, "needs a max")
		if semaphore.Max != nil {
			p.between(key+".max", *semaphore.Max, 0, MaxHolders)
		}
	}
}

func (c *Config) validateUsers(p *problems) {
	seen := map[string]bool{}
	for i, user := range c.Users {
		key := fmt.Sprintf("users[%d]", i)
		spaced := strings.ContainsFunc(user.Name, func(r rune) bool { return r <= ' ' })
		p.addIf(user.Name == "" || spaced, key, "needs a name without spaces")
		p.addIf(seen[user.Name], key, fmt.Sprintf("repeats the name %q", user.Name))
		seen[user.Name] = true
		p.modes(key+".policy", user.Policy)
		if user.MaxClients != nil {
			p.between(key+".max_clients", *user.MaxClients, 1, math.MaxInt32)
		}
		if user.MaxRate != nil {
			p.between(key+".max_rate", *user.MaxRate, 1, 1e9)
		}
		p.addIf(len(user.PasswordSHA256) == 0, key, "needs a password_sha256")
		for _, hash := range user.PasswordSHA256 {
			// The value is not shown: it may be the password itself.
			p.addIf(!hashPattern.MatchString(hash), key+".password_sha256",
				"must be 64 hex digits, as printed by: printf %s PASSWORD | sha256sum")
			p.addIf(strings.EqualFold(hash, fmt.Sprintf("%x", sha256.Sum256(nil))), key+".password_sha256",
				"is the hash of an empty password, as an unset shell variable gives")
		}
	}
}
