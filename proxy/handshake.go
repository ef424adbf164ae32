package proxy

import (
	"fmt"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/upstream"
)

const (
	defaultUser = "default"
	// maxLabel bounds a client's name, and its library's name and version.
	maxLabel = 256
	// usualDBs is how many databases Redis has by default.
	usualDBs = 16
)

func (c *client) hello(w *resp.Writer, args [][]byte) error {
	next := c.identity
	if len(args) > 1 {
		version, ok := resp.ParseInt(args[1])
		if !ok {
			return errs.Bad("Protocol version is not an integer or out of range")
		} else if version != 2 && version != 3 {
			return errs.ErrNoProto
		}
		next.mode.RESP3 = version == 3
	}
	var err error
	for rest := args[min(len(args), 2):]; len(rest) > 0 && err == nil; {
		switch {
		case catalog.Is(rest[0], "AUTH") && len(rest) >= 3:
			next.user, err = c.authenticate(rest[1], rest[2])
			rest = rest[3:]
		case catalog.Is(rest[0], "SETNAME") && len(rest) >= 2:
			next.name, err = label("Client names", rest[1])
			rest = rest[2:]
		default:
			err = errs.Bad("Syntax error in HELLO option " + errs.Quote(rest[0]))
		}
	}
	switch {
	case err != nil:
		return err
	case len(c.view.users) > 0 && c.view.users.Find(next.user) == nil:
		return errs.ErrNoAuthHello
	case next.mode != c.mode && c.subscribed():
		return errs.Bad("the protocol cannot change while there are subscriptions")
	}
	c.become(next)
	c.adopt(c.view)

	w.Map(7)
	for _, text := range []string{"server", "redis", "version", c.facts().Version, "proto"} {
		w.String(text)
	}
	w.Int(c.protocol())
	w.String("id")
	w.Int(c.id)
	for _, text := range []string{"mode", "standalone", "role", "master", "modules"} {
		w.String(text)
	}
	w.Array(0)
	return nil
}

func (id *identity) protocol() int64 {
	if id.mode.RESP3 {
		return 3
	}
	return 2
}

// authenticate returns the name of the user. Without users there is, as in Redis, a default one with any password.
func (c *client) authenticate(name, password []byte) (string, error) {
	if len(c.view.users) == 0 && string(name) == defaultUser {
		return "", nil
	}
	if user := c.view.users.Authenticate(name, password); user != nil {
		return user.Name, nil
	}
	return "", errs.ErrWrongPass
}

func (c *client) auth(w *resp.Writer, args [][]byte) (err error) {
	next, name := c.identity, args[1]
	switch {
	case len(args) > 3:
		return errs.ErrSyntax
	case len(args) == 2 && len(c.view.users) == 0:
		return errs.Bad("AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	case len(args) == 2:
		name = []byte(defaultUser)
	}
	if next.user, err = c.authenticate(name, args[len(args)-1]); err != nil {
		return err
	}
	c.become(next)
	c.adopt(c.view)
	w.Raw(resp.OK)
	return nil
}

func (id *identity) userName() string {
	if id.user == "" {
		return defaultUser
	}
	return id.user
}

func (c *client) whoAmI(w *resp.Writer, _ [][]byte) error {
	w.String(c.userName())
	return nil
}

func (c *client) quit(w *resp.Writer, _ [][]byte) error {
	c.endSubscriptions()
	w.Raw(resp.OK)
	c.hangUp()
	return nil
}

// refuseHTTP keeps a web page from sending commands in the body of a request.
func (c *client) refuseHTTP(*resp.Writer, [][]byte) error {
	c.drop("protocol")
	return nil
}

func (c *client) reset(w *resp.Writer, _ [][]byte) error {
	c.endSubscriptions()
	c.tx.end()
	c.become(identity{mode: upstream.Mode{DB: c.view.target.DB()}, libName: c.libName, libVersion: c.libVersion})
	c.adopt(c.view)
	w.Status("RESET")
	return nil
}

func (c *client) ping(w *resp.Writer, args [][]byte) error {
	switch {
	case len(args) > 2:
		return errs.Arity("ping")
	case !c.catchUp():
	case !c.mode.RESP3 && c.subscribed():
		w.Array(2)
		w.String("pong")
		w.Bulk(append(args[1:], nil)[0])
	case len(args) == 2:
		w.Bulk(args[1])
	default:
		w.Status("PONG")
	}
	return nil
}

func (c *client) echo(w *resp.Writer, args [][]byte) error {
	w.Bulk(args[1])
	return nil
}

func (c *client) selectDB(w *resp.Writer, args [][]byte) error {
	db, ok := resp.ParseInt(args[1])
	switch {
	case !ok:
		return errs.ErrNotInt
	case db != 0 && c.server.up.Cluster():
		return errs.Bad("SELECT is not allowed in cluster mode")
	case db < 0, c.view.embedded() && db >= usualDBs: // The store has no limit of its own.
		return errs.Bad("DB index is out of range")
	}
	// Some clients, ioredis for one, go on after a failed SELECT, and would write to the wrong database
	// once Redis is back. Each database costs a lane, so only the usual ones are taken on trust.
	switch asked, err := c.server.up.CheckDB(int(db)); {
	case asked && err != nil:
		return err
	case !asked && db >= usualDBs:
		c.hangUp()
		return err
	}
	next := c.identity
	next.mode.DB = int(db)
	c.become(next)
	w.Raw(resp.OK)
	return nil
}

// label checks text that CLIENT LIST will show.
func label(what string, text []byte) (string, error) {
	if len(text) > maxLabel {
		return "", errs.Bad(fmt.Sprintf("%s cannot be longer than %d bytes.", what, maxLabel))
	}
	for _, b := range text {
		if b < '!' || b > '~' {
			return "", errs.Bad(what + " cannot contain spaces, newlines or special characters.")
		}
	}
	return string(text), nil
}

// relabel sets one label of a copy of the identity, and makes that current.
func (c *client) relabel(w *resp.Writer, next *identity, field *string, what string, text []byte) (err error) {
	if *field, err = label(what, text); err == nil {
		c.become(*next)
		w.Raw(resp.OK)
	}
	return err
}

func (c *client) setName(w *resp.Writer, args [][]byte) error {
	next := c.identity
	return c.relabel(w, &next, &next.name, "Client names", args[2])
}

func (c *client) setInfo(w *resp.Writer, args [][]byte) error {
	switch next := c.identity; {
	case catalog.Is(args[2], "LIB-NAME"):
		return c.relabel(w, &next, &next.libName, "lib-name", args[3])
	case catalog.Is(args[2], "LIB-VER"):
		return c.relabel(w, &next, &next.libVersion, "lib-ver", args[3])
	}
	return errs.Bad("Unrecognized option " + errs.Quote(args[2]))
}

func (c *client) getName(w *resp.Writer, _ [][]byte) error {
	if c.name == "" {
		w.Nil()
	} else {
		w.String(c.name)
	}
	return nil
}

func (c *client) getID(w *resp.Writer, _ [][]byte) error {
	w.Int(c.id)
	return nil
}

// describe may be called from any goroutine.
func (c *client) describe() string {
	id := c.shown.Load()
	return fmt.Sprintf("id=%d addr=%s laddr=%s name=%s age=%d db=%d user=%s resp=%d lib-name=%s lib-ver=%s\n",
		c.id, c.guard.RemoteAddr(), c.guard.LocalAddr(), id.name, int(time.Since(c.connected).Seconds()),
		id.mode.DB, id.userName(), id.protocol(), id.libName, id.libVersion)
}

func (c *client) describeSelf(w *resp.Writer, _ [][]byte) error {
	w.Verbatim(c.describe())
	return nil
}

// listClients shows a limited user only its own connections, since names often hold ids.
func (c *client) listClients(w *resp.Writer, args [][]byte) error {
	if len(args) > 2 {
		return errs.Bad("CLIENT LIST takes no filter through atomgate")
	}
	var lines strings.Builder
	for _, other := range c.server.listener.all() {
		if c.account == nil || !c.account.Limited || other.shown.Load().user == c.user {
			lines.WriteString(other.describe())
		}
	}
	w.Verbatim(lines.String())
	return nil
}
