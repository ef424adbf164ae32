package endpoint

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// No error here repeats the URL or an option's value, either of which may hold a password.
var errURLShape = errors.New("upstream.url must look like redis://[USER:PASSWORD@]HOST:PORT[/DB], rediss://... or unix:///PATH, " +
	"with no $VARIABLE, and any of @ / # ? % in a password percent-encoded; further nodes of a cluster go in upstream.seeds, or in ?addr=HOST:PORT")

// schemes gives go-redis's scheme for those that other clients use.
var schemes = map[string]string{
	"redis": "redis", "valkey": "redis", "tcp": "redis",
	"rediss": "rediss", "valkeys": "rediss", "tls": "rediss", "ssl": "rediss", "redis+tls": "rediss", "redis+ssl": "rediss",
	"unix": "unix", "redis+unix": "unix", "valkey+unix": "unix", "redis+socket": "unix", "redis-socket": "unix",
}

// elsewhere says where an option of other clients is set instead. The first match wins.
var elsewhere = []struct {
	option *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`sentinel|master`), "use upstream.sentinel"},
	{regexp.MustCompile(`pass|^auth$`), "use upstream.password_file or ATOMGATE_UPSTREAM_PASSWORD"},
	{regexp.MustCompile(`^user`), "write redis://USER:PASSWORD@HOST"},
	{regexp.MustCompile(`verify|insecure|cert_?reqs|check_?hostname|reject_?unauthorized`),
		"use upstream.ca and upstream.server_name, or else upstream.insecure_skip_verify"},
	{regexp.MustCompile(`server_?name|sni`), "use upstream.server_name"},
	{regexp.MustCompile(`(^|_|ssl|tls)ca($|_|cert|file|path)`), "use upstream.ca"},
	{regexp.MustCompile(`cert|key_?file`), "use upstream.cert and upstream.key"},
	{regexp.MustCompile(`^(ssl|tls)$`), "write rediss:// for TLS, and redis:// for none"},
	{regexp.MustCompile(`timeout|retr(y|ies)`), "use upstream.timeout"},
	{regexp.MustCompile(`^family$`), "it can be 0, 4 or 6"},
}

// location is what upstream.url says.
type location struct {
	// seeds begin with the URL's own host, or the path of its socket.
	seeds []string
	// network is that of every address that is not a path.
	network string
	secure  bool
	db      int

	username, password string
	// loneWord is set for redis://WORD@HOST, where the username may be meant as a password.
	loneWord bool
}

// parseURL brings other clients' spellings to go-redis's, and refuses what that would take in a way that the writer cannot have meant.
func parseURL(text string) (*location, error) {
	u, err := url.Parse(withScheme(text))
	if err != nil || strings.Contains(text, "#") || strings.Contains(u.RawQuery, "@") {
		return nil, errURLShape
	}
	if strings.Contains(u.Scheme, "sentinel") {
		return nil, errors.New("upstream.url cannot name sentinels; use upstream.sentinel")
	}
	if schemes[u.Scheme] == "" && u.Opaque == "" {
		return nil, fmt.Errorf("upstream.url has the unknown scheme %q; write redis://, rediss:// for TLS, or unix://", u.Scheme)
	}
	u.Scheme = schemes[u.Scheme]
	where := &location{network: "tcp"}
	if err := where.takeOptions(u); err != nil {
		return nil, err
	}
	options, err := redis.ParseURL(u.String())
	if err != nil || (options.Network == "tcp" && !isServer(options.Addr)) {
		return nil, errURLShape
	}
	_, hasPassword := u.User.Password()
	where.seeds = slices.Insert(where.seeds, 0, options.Addr)
	where.secure = options.TLSConfig != nil
	where.db = options.DB
	where.username, where.password = options.Username, options.Password
	where.loneWord = options.Username != "" && !hasPassword
	return where, nil
}

func withScheme(text string) string {
	switch {
	case strings.Contains(text, "://"), strings.HasPrefix(text, "unix:/"):
		return text
	case strings.HasPrefix(text, "/"):
		return "unix://" + text
	}
	return "redis://" + text
}

// takeOptions leaves u with only the database. Most of go-redis's own options would do nothing here, and skip_verify too much.
func (l *location) takeOptions(u *url.URL) error {
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return errURLShape
	}
	u.RawQuery = ""
	for _, name := range slices.Sorted(maps.Keys(query)) {
		for _, value := range query[name] {
			if err := l.takeOption(u, name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *location) takeOption(u *url.URL, name, value string) error {
	lower := strings.ToLower(name)
	switch lower {
	case "db", "database", "virtual_host":
		u.RawQuery = "db=" + url.QueryEscape(value)
		return nil
	case "addr":
		if !isServer(value) {
			return errors.New("upstream.url: each addr must be one HOST:PORT")
		}
		l.seeds = append(l.seeds, value)
		return nil
	}
	switch lower + "=" + strings.ToLower(value) {
	case "family=4", "family=6":
		l.network = "tcp" + value
	case "ssl=true", "tls=true":
		if u.Scheme != "redis" && u.Scheme != "rediss" {
			return errURLShape
		}
		u.Scheme = "rediss"
	case "ssl_cert_reqs=required", "ssl_cert_reqs=cert_required", "ssl_check_hostname=true", "skip_verify=false":
		// These ask for what is done anyway.
	case "family=0", "protocol=2", "protocol=3":
		// Both families are dialled, and each client chooses its own protocol.
	case "ssl=false", "tls=false":
		if u.Scheme == "rediss" {
			return refuseOption(name)
		}
	default:
		return refuseOption(name)
	}
	return nil
}

func refuseOption(name string) error {
	advice := "remove it, or set it in the application's client"
	for _, e := range elsewhere {
		if e.option.MatchString(strings.ToLower(name)) {
			advice = e.advice
			break
		}
	}
	return fmt.Errorf("upstream.url cannot take the option %q as it is given; %s", name, advice)
}

// isServer tells an address from a bare port, a list of hosts, or a variable that nothing has expanded.
func isServer(addr string) bool {
	host, port, _ := net.SplitHostPort(addr)
	// Without brackets, ::1 is read as the host ":" and the port 1.
	if _, err := netip.ParseAddr(host); err != nil && strings.Contains(host, ":") {
		return false
	}
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil && strings.Trim(host, "0123456789") != "" && !strings.ContainsAny(host, ",;$")
}

// IsSocket reports whether an address is the path of a Unix socket.
func IsSocket(addr string) bool { return strings.HasPrefix(addr, "/") }

// HostOf returns the host of HOST:PORT, and "" for any other address.
func HostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}

// PortOf is HostOf for the port.
func PortOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
