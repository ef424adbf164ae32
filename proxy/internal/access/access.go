// Package access decides who a client is and what that user may do.
package access

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/atomgate/atomgate/commands"
	"github.com/atomgate/atomgate/config"
	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/glob"
)

// categories are Redis's, and the families of atomgate's own commands.
var categories = slices.Concat(redisCategories, families())

var redisCategories = strings.Fields(`@all @keyspace @read @write @set @sortedset @list @hash @string @bitmap @hyperloglog @geo
	@stream @pubsub @admin @fast @slow @blocking @dangerous @connection @transaction @scripting @array
	@json @search @timeseries @bloom @cuckoo @cms @topk @tdigest`)

func families() (categories []string) {
	for _, group := range commands.Groups() {
		categories = append(categories, "@"+group)
	}
	return categories
}

// everything is the entry that grants every command.
const everything = "@ALL"

// User is one entry of the config's users.
type User struct {
	Name string
	// Index is the user's place in Users.
	Index int
	// Limited is set for a user that may not use every key.
	Limited bool
	// MaxClients and MaxRate are 0 for no limit.
	MaxClients, MaxRate int64
	// since is the reload that added the user, so that a name which is removed and comes back is another user.
	since int

	hashes      [][]byte
	commands    []string
	subcommands []subcommand
	keys        []string
}

type subcommand struct {
	parent string
	word   []byte
}

// Users is all who may connect. With none, nobody needs to authenticate.
type Users []*User

// New reads the users of a checked config.
func New(declared []config.User) (Users, error) {
	var users Users
	for i, cfg := range declared {
		u := &User{Name: cfg.Name, Index: i, keys: cfg.Keys, Limited: cfg.Keys != nil && !slices.Contains(cfg.Keys, "*")}
		u.MaxClients = int64(*cmp.Or(cfg.MaxClients, new(config.Int)))
		u.MaxRate = int64(*cmp.Or(cfg.MaxRate, new(config.Int)))
		for _, text := range cfg.PasswordSHA256 {
			hash, _ := hex.DecodeString(text)
			u.hashes = append(u.hashes, hash)
		}
		if cfg.Commands == nil {
			u.commands = []string{everything}
		}
		for _, entry := range cfg.Commands {
			if strings.HasPrefix(entry, "@") && !slices.Contains(categories, strings.ToLower(entry)) {
				return nil, fmt.Errorf("users[%d].commands: %q is not a category; they are %s", i, entry, strings.Join(categories, " "))
			}
			if strings.ContainsAny(entry, ", \t") || strings.IndexAny(entry, "+-!") == 0 {
				return nil, fmt.Errorf("users[%d].commands: %q must be one name, glob, @category or COMMAND|SUBCOMMAND, in a list of what is allowed", i, entry)
			}
			u.commands = append(u.commands, strings.ToUpper(entry))
			if parent, word, ok := strings.Cut(strings.ToUpper(entry), "|"); ok {
				u.subcommands = append(u.subcommands, subcommand{parent, []byte(word)})
			}
		}
		users = append(users, u)
	}
	return users, nil
}

// Find returns the user of that name, or nil.
func (users Users) Find(name string) *User {
	if at := slices.IndexFunc(users, func(u *User) bool { return u.Name == name }); at >= 0 {
		return users[at]
	}
	return nil
}

// Login is what a connection keeps of its user. The zero Login is nobody's.
type Login struct {
	User  string
	since int
}

// Login returns the proof that a connection has authenticated as u.
func (u *User) Login() Login { return Login{u.Name, u.since} }

// Of returns the user of a login, or nil if that user has been removed since.
func (users Users) Of(login Login) *User {
	if u := users.Find(login.User); u != nil && u.since == login.since {
		return u
	}
	return nil
}

// Follow makes users, which are not in use yet, the successors of those before a reload, whose number is given.
func (users Users) Follow(before Users, reload int) {
	for _, u := range users {
		u.since = reload
		if same := before.Find(u.Name); same != nil {
			u.since = same.since
		}
	}
}

// Authenticate returns the user with this name and password, or nil.
func (users Users) Authenticate(name, password []byte) *User {
	given, u := sha256.Sum256(password), users.Find(string(name))
	if u == nil || !slices.ContainsFunc(u.hashes, func(hash []byte) bool { return subtle.ConstantTimeCompare(hash, given[:]) == 1 }) {
		return nil
	}
	return u
}

// Grant is how a user's list covers a command.
type Grant uint8

// The grants, weakest first.
const (
	NotGranted Grant = iota
	ByPattern
	// ByName is needed for a command that could take a Limited user past its keys.
	ByName
)

// Grant looks up a command, whose name is upper case and "CONFIG|GET" for a subcommand.
// A privileged one is granted only by its name or by @all.
func (u *User) Grant(name string, categories []string, privileged bool) Grant {
	parent, _, _ := strings.Cut(name, "|")
	grant := NotGranted
	for _, entry := range u.commands {
		switch {
		case entry == name || entry == parent:
			return ByName
		case entry == everything:
			grant = ByPattern
		case privileged:
		case slices.Contains(categories, strings.ToLower(entry)), glob.Match(entry, []byte(name)), glob.Match(entry, []byte(parent)):
			grant = ByPattern
		}
	}
	return grant
}

// NamesSubcommand reports whether the user's list names this use of a command whose subcommands
// have no entries of their own: those that the sidecar answers, and all of Redis 6.2's.
func (u *User) NamesSubcommand(name string, args [][]byte) bool {
	return len(args) > 1 && slices.ContainsFunc(u.subcommands, func(sub subcommand) bool {
		return sub.parent == name && len(sub.word) == len(args[1]) && bytes.EqualFold(sub.word, args[1])
	})
}

// Owns reports whether a key is the user's.
func (u *User) Owns(key []byte) bool { return glob.MatchAny(u.keys, key) }

// CheckKeys refuses the first key that is not the user's.
func (u *User) CheckKeys(keys [][]byte) error {
	for _, key := range keys {
		if !u.Owns(key) {
			return errs.NoPerm(u.Name, "access the "+errs.Quote(key)+" key")
		}
	}
	return nil
}

// notifications starts the channels on which Redis announces changes, with the names of keys.
const notifications = "__key"

// CheckChannels refuses the first channel that is not the user's. A pattern
// must be one of the user's own, letter for letter, and no wildcard reaches
// keyspace notifications.
func (u *User) CheckChannels(channels [][]byte, patterns bool) error {
	for _, channel := range channels {
		allowed := func(own string) bool {
			literal := channel
			if wildcard := bytes.IndexAny(channel, `*?[\`); patterns && wildcard >= 0 {
				literal = channel[:wildcard]
			}
			reaches := bytes.HasPrefix(literal, []byte(notifications)) || (patterns && strings.HasPrefix(notifications, string(literal)))
			if reaches && !strings.HasPrefix(own, notifications) {
				return false
			}
			return own == string(channel) || (!patterns && glob.Match(own, channel))
		}
		if !slices.ContainsFunc(u.keys, allowed) {
			return errs.NoPerm(u.Name, "access the "+errs.Quote(channel)+" channel")
		}
	}
	return nil
}
