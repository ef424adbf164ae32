package endpoint

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/atomgate/atomgate/config"
)

// trust says which certificates the upstream's servers may show.
type trust struct {
	base       *tls.Config
	serverName string
	seeds      []string
	// announced is the names of a cluster's members by address, as told by a node that was trusted before.
	announced atomic.Pointer[map[string][]string]
}

func newTrust(cfg *config.Config, secure bool, seeds []string) (t *trust, err error) {
	given := cfg.Upstream
	if !secure {
		if given.CA != "" || given.Cert != "" {
			return nil, errors.New("upstream.ca and upstream.cert need a rediss:// url")
		}
		if given.ServerName != "" || given.InsecureSkipVerify {
			return nil, errors.New("upstream.server_name and upstream.insecure_skip_verify need a rediss:// url")
		}
		return nil, nil
	}
	base := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: given.InsecureSkipVerify}
	if given.CA != "" {
		if base.RootCAs, err = LoadCA(cfg.Path(given.CA)); err != nil {
			return nil, fmt.Errorf("upstream.ca: %w", err)
		}
	}
	if given.Cert != "" {
		// Read at each handshake, so that a renewed certificate needs no restart.
		base.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(cfg.Path(given.Cert), cfg.Path(given.Key))
			return &pair, err
		}
		if _, err := base.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("upstream.cert: %w", err)
		}
	}
	t = &trust{base: base, serverName: given.ServerName, seeds: seeds}
	t.announced.Store(new(map[string][]string))
	return t, nil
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

// TrustNames lets the members of a cluster show the names that it announces for their addresses.
func (t *Target) TrustNames(names map[string][]string) {
	if t.trust != nil {
		t.trust.announced.Store(&names)
	}
}

// namesOf lists the names of which a server's certificate must have one.
func (t *trust) namesOf(addr string) []string {
	names := []string{t.serverName}
	if t.serverName == "" || !slices.Contains(t.seeds, addr) {
		names = append(names, HostOf(addr))
	}
	if t.serverName == "" {
		for _, seed := range t.seeds {
			names = append(names, HostOf(seed))
		}
	}
	names = append(names, (*t.announced.Load())[addr]...)
	var distinct []string
	for _, name := range names {
		if name != "" && !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return distinct
}

// configFor returns nil where there is no TLS.
func (t *trust) configFor(addr string) *tls.Config {
	if t == nil {
		return nil
	}
	names := t.namesOf(addr)
	secured := t.base.Clone()
	// A proxy may route by this name, which an IP address cannot be.
	for _, name := range names {
		if net.ParseIP(name) == nil {
			secured.ServerName = cmp.Or(secured.ServerName, name)
		}
	}
	if !t.base.InsecureSkipVerify {
		// Go's own check takes only one name, so verify replaces it.
		secured.InsecureSkipVerify = true
		secured.VerifyConnection = func(state tls.ConnectionState) error { return t.verify(state.PeerCertificates, names) }
	}
	return secured
}

func (t *trust) verify(chain []*x509.Certificate, names []string) error {
	leaf := chain[0]
	options := x509.VerifyOptions{Roots: t.base.RootCAs, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return fmt.Errorf("%w; see upstream.ca and upstream.insecure_skip_verify", err)
	}
	if slices.ContainsFunc(names, func(name string) bool { return leaf.VerifyHostname(name) == nil }) {
		return nil
	}
	return fmt.Errorf("%w; see upstream.server_name", leaf.VerifyHostname(strings.Join(names, " or ")))
}
