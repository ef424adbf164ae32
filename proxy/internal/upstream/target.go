package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/atomgate/atomgate/config"
)

var onlyDB = regexp.MustCompile(`^db=\d+$`)

// Dialer opens a connection to one server.
type Dialer func(ctx context.Context, network, addr string) (net.Conn, error)

// Target is where Redis is and how to get in.
type Target struct {
	// Dial may be replaced before New.
	Dial Dialer

	cfg     *config.Config
	options *redis.Options
	timeout time.Duration
}

// NewTarget checks the upstream section of cfg, and the files that it names, without dialling.
func NewTarget(cfg *config.Config) (*Target, error) {
	options, err := parseURL(cmp.Or(cfg.Upstream.URL, "sentinel"))
	if err != nil {
		return nil, err
	}
	t := &Target{cfg: cfg, options: options, timeout: time.Duration(cfg.Upstream.Timeout)}
	if err := t.secure(); err != nil {
		return nil, err
	}
	t.Dial = redis.NewDialer(options)
	if _, err := t.password(); err != nil {
		return nil, err
	}
	_, err = t.sentinelPassword()
	return t, err
}

// parseURL refuses what go-redis would take in a way that the writer cannot have meant. No error repeats the URL, which may hold a password.
func parseURL(url string) (*redis.Options, error) {
	if !strings.Contains(url, "://") {
		url = "redis://" + url
	}
	options, err := redis.ParseURL(url)
	if err != nil || strings.Contains(url, "#") || (options.Network == "tcp" && !isServer(options.Addr)) {
		return nil, errors.New("upstream.url must look like redis://[USER:PASSWORD@]HOST:PORT[/DB], rediss://... or unix:///PATH, " +
			"with one host, no $VARIABLE, and any of @ / # ? % in a password percent-encoded")
	}
	// Of go-redis's options, most would do nothing here, and skip_verify would turn off the check of the certificate.
	if _, query, found := strings.Cut(url, "?"); found && !onlyDB.MatchString(query) {
		return nil, errors.New("upstream.url takes no option but ?db=N; see upstream.timeout and upstream.ca, and write a ? in a password as %3F")
	}
	return options, nil
}

// isServer tells an address from a bare port, a list of hosts, or a variable that nothing has expanded.
func isServer(addr string) bool {
	host, port, _ := net.SplitHostPort(addr)
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil && strings.Trim(host, "0123456789") != "" && !strings.ContainsAny(host, ",;$")
}

func (t *Target) secure() (err error) {
	cfg, secured := t.cfg.Upstream, t.options.TLSConfig
	if secured == nil {
		if cfg.CA != "" || cfg.Cert != "" {
			return errors.New("upstream.ca and upstream.cert need a rediss:// url")
		}
		return nil
	}
	if cfg.Sentinel.Master != "" {
		secured.ServerName = ""
	}
	if cfg.CA != "" {
		if secured.RootCAs, err = LoadCA(t.cfg.Path(cfg.CA)); err != nil {
			return fmt.Errorf("upstream.ca: %w", err)
		}
	}
	if cfg.Cert != "" {
		// Read at each handshake, so that a renewed certificate needs no restart.
		secured.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(t.cfg.Path(cfg.Cert), t.cfg.Path(cfg.Key))
			return &pair, err
		}
		if _, err := secured.GetClientCertificate(nil); err != nil {
			return fmt.Errorf("upstream.cert: %w", err)
		}
	}
	return nil
}

// LoadCA reads a file of PEM certificates.
func LoadCA(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

// password is read for each new connection, so that a rotated one needs no restart.
func (t *Target) password() (string, error) {
	if t.cfg.Source.Password != "" || t.cfg.Upstream.PasswordFile == "" {
		return cmp.Or(t.cfg.Source.Password, t.options.Password), nil
	}
	return t.secret("upstream.password_file", t.cfg.Upstream.PasswordFile)
}

func (t *Target) sentinelPassword() (string, error) {
	if t.cfg.Upstream.Sentinel.PasswordFile == "" {
		return "", nil
	}
	return t.secret("upstream.sentinel.password_file", t.cfg.Upstream.Sentinel.PasswordFile)
}

func (t *Target) secret(key, file string) (string, error) {
	text, err := os.ReadFile(t.cfg.Path(file))
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	return strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n"), nil
}

// DB is the database that clients start in.
func (t *Target) DB() int { return t.options.DB }

// controlOptions are for a go-redis client that asks where the masters are. It
// gives up quickly, because a hung server must not delay the news of a promotion.
func (t *Target) controlOptions(addr, username string, password func() (string, error)) *redis.Options {
	timeout := min(t.timeout, 700*time.Millisecond)
	return &redis.Options{
		Addr: addr, Dialer: t.Dial, Protocol: 2, PoolSize: 1, MaxRetries: -1, DialerRetries: 1, DisableIdentity: true,
		DialTimeout: timeout, ReadTimeout: timeout, WriteTimeout: timeout,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		CredentialsProviderContext: func(context.Context) (string, string, error) {
			secret, err := password()
			return username, secret, err
		},
	}
}
