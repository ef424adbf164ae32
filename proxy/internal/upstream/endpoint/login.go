package endpoint

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/resp"
)

// identity is a user and a password, either of which may be empty.
type identity struct{ username, password string }

// login gets the sidecar into Redis. Files are read for each new connection, so that a rotated password needs no restart.
type login struct {
	cfg *config.Config
	// fromURL is nil until Redis has shown whether loneWord, of redis://WORD@HOST, is a password or a user.
	fromURL  atomic.Pointer[identity]
	loneWord string
}

func newLogin(cfg *config.Config, where *location) (*login, error) {
	l := &login{cfg: cfg}
	if where.loneWord && cfg.Source.Password == "" && cfg.Upstream.PasswordFile == "" {
		l.loneWord = where.username
	} else {
		l.fromURL.Store(&identity{where.username, where.password})
	}
	if _, _, err := l.forRedis(); err != nil {
		return nil, err
	}
	_, _, err := l.forSentinels()
	return l, err
}

func (l *login) forRedis() (username, password string, err error) {
	given := cmp.Or(l.fromURL.Load(), &identity{password: l.loneWord})
	if l.cfg.Source.Password != "" || l.cfg.Upstream.PasswordFile == "" {
		return given.username, cmp.Or(l.cfg.Source.Password, given.password), nil
	}
	password, err = l.readSecret("upstream.password_file", l.cfg.Upstream.PasswordFile)
	return given.username, password, err
}

func (l *login) forSentinels() (username, password string, err error) {
	sentinel := l.cfg.Upstream.Sentinel
	password = l.cfg.Source.SentinelPassword
	if password == "" && sentinel.PasswordFile != "" {
		password, err = l.readSecret("upstream.sentinel.password_file", sentinel.PasswordFile)
	}
	return sentinel.Username, password, err
}

func (l *login) readSecret(key, file string) (string, error) {
	text, err := os.ReadFile(l.cfg.Path(file))
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	return strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n"), nil
}

// IsLogin reports whether a user and password are those by which the sidecar gets into Redis,
// and whether those have a password to guess. As in Redis, a user without one takes any.
func (t *Target) IsLogin(username, password []byte) (is, secret bool) {
	ownName, ownPassword, err := t.login.forRedis()
	if err != nil {
		return false, true
	}
	sameName := string(username) == cmp.Or(ownName, "default")
	if ownPassword == "" {
		return sameName && ownName != "", false
	}
	given, own := sha256.Sum256(password), sha256.Sum256([]byte(ownPassword))
	return subtle.ConstantTimeCompare(given[:], own[:]) == 1 && sameName, true
}

// Asker sends a command over a new connection, and returns its reply.
type Asker func(frame []byte) (resp.Raw, error)

// Hello returns the options of the HELLO that logs a new connection in. It may have to ask Redis first.
func (t *Target) Hello(ask Asker) ([]string, error) {
	l := t.login
	if l.fromURL.Load() == nil {
		if err := l.settleLoneWord(ask); err != nil {
			return nil, err
		}
	}
	username, password, err := l.forRedis()
	options := []string{"SETNAME", "atomgate"}
	if username != "" || password != "" {
		options = append(options, "AUTH", cmp.Or(username, "default"), password)
	}
	return options, err
}

// settleLoneWord tries the word as a password first, because a user's name goes into Redis's ACL LOG.
// It sends AUTH with one argument, which unlike HELLO fails where the default user takes any password.
func (l *login) settleLoneWord(ask Asker) error {
	meaning := &identity{password: l.loneWord}
	reply, err := ask(resp.Command("AUTH", l.loneWord))
	if err == nil && isNoPassword(reply) {
		meaning = &identity{username: l.loneWord}
		reply, err = ask(resp.Command("AUTH", l.loneWord, ""))
	}
	if err != nil {
		return err
	}
	if reply.IsError() {
		return &Refusal{Reply: slices.Clone(reply)}
	}
	l.fromURL.CompareAndSwap(nil, meaning)
	return nil
}

// isNoPassword tells a refusal of what AUTH was given from one of any client, as at maxclients.
func isNoPassword(reply resp.Raw) bool {
	word := string(reply.Word())
	return word == "WRONGPASS" || (word == "ERR" && strings.Contains(string(reply.Text()), "without any password configured"))
}
