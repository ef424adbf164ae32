package local

import (
	"cmp"
	"fmt"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/session"
	"github.com/atomgate/atomgate/proxy/internal/upstream/link"
)

const (
	defaultUser = "default"
	// usualDBs is how many databases Redis has by default.
	usualDBs = 16
)

// errNoPassword has Redis's words, after which some clients go on without a login.
var errNoPassword = errs.Bad("AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")

func hello(c *session.Session, r *gate.Request) error {
	users := c.Snapshot.Users
	next, err := readHello(c, r.Args[1:])
	switch {
	case err != nil:
		return err
	case len(users) > 0 && users.Of(next.Login) == nil:
		return errs.ErrNoAuthHello
	case next.Mode != c.Identity.Mode && c.Subs.Active():
		return errs.Unsupported("the protocol cannot change while there are subscriptions", "choose the protocol before subscribing")
	case next.Mode != c.Identity.Mode && c.Cache.On():
		return errs.Unsupported("the protocol cannot change while CLIENT TRACKING is on", "turn CLIENT TRACKING off first")
	}
	if err := logIn(c, next); err != nil {
		return err
	}

	w := &c.Out.Writer
	w.Map(7)
	writeText(w, "server", "redis")
	writeText(w, "version", factsOf(c).Version)
	writeInt(w, "proto", protocolOf(c.Identity.Mode))
	writeInt(w, "id", c.ID)
	writeText(w, "mode", modeOf(c))
	writeText(w, "role", "master")
	w.String("modules")
	w.Array(0)
	return nil
}

// readHello returns the identity that the arguments of HELLO ask for.
func readHello(c *session.Session, args [][]byte) (conn.Identity, error) {
	id := c.Identity
	if len(args) == 0 {
		return id, nil
	}
	version, ok := resp.ParseInt(args[0])
	if !ok {
		return id, errs.Bad("Protocol version is not an integer or out of range")
	}
	// Clients fall back to RESP2 only if HELLO itself fails.
	if version != 2 && (version != 3 || c.Services.Upstream.RefusesRESP3()) {
		return id, errs.ErrNoProto
	}
	id.Mode.RESP3 = version == 3
	var err error
	for rest := args[1:]; len(rest) > 0 && err == nil; {
		switch {
		case catalog.Is(rest[0], "AUTH") && len(rest) >= 3:
			id.Login, err = authenticate(c, rest[1], rest[2])
			rest = rest[3:]
		case catalog.Is(rest[0], "SETNAME") && len(rest) >= 2:
			id.Name, err = label("Client names", rest[1])
			rest = rest[2:]
		default:
			err = errs.Bad("Syntax error in HELLO option " + errs.Quote(rest[0]))
		}
	}
	return id, err
}

func protocolOf(mode link.Mode) int64 {
	if mode.RESP3 {
		return 3
	}
	return 2
}

// authenticate returns the login of a user. Without users there is, as in Redis, a default one with any password.
func authenticate(c *session.Session, name, password []byte) (access.Login, error) {
	users := c.Snapshot.Users
	if len(users) == 0 && string(name) == defaultUser {
		return access.Login{}, nil
	}
	if len(users) == 0 {
		return access.Login{}, authenticateAsUpstream(c, name, password, errs.Limited(errs.ErrWrongPass, "declare the application's login under users"))
	}
	if user := users.Authenticate(name, password); user != nil {
		return user.Login(), nil
	}
	return access.Login{}, c.RefuseLogin(name)
}

// authenticateAsUpstream takes the login that an application was given for Redis itself, where there are no users.
func authenticateAsUpstream(c *session.Session, name, password []byte, refusal error) error {
	is, secret := c.Services.Upstream.IsLogin(name, password)
	if is {
		return nil
	}
	if secret {
		_ = c.RefuseLogin(name) // It slows down guessing. The error is worded here.
	}
	return fmt.Errorf("%w atomgate takes the login that it has for Redis; declare any other under users in its config", refusal)
}

func auth(c *session.Session, r *gate.Request) error {
	users := c.Snapshot.Users
	name, password := r.Args[1], r.Args[len(r.Args)-1]
	switch {
	case len(r.Args) > 3:
		return errs.ErrSyntax
	case len(r.Args) == 2 && len(users) == 0:
		return become(c, c.Identity, authenticateAsUpstream(c, []byte(defaultUser), password, errNoPassword))
	case len(r.Args) == 2:
		name = []byte(defaultUser)
	}
	login, err := authenticate(c, name, password)
	next := c.Identity
	next.Login = login
	return become(c, next, err)
}

// logIn makes an identity current, unless its user has all the connections that it may.
func logIn(c *session.Session, next conn.Identity) error {
	if user := c.Snapshot.Users.Of(next.Login); user != nil {
		if err := c.Usage.Begin(c.Services.Users, user); err != nil {
			return err
		}
	}
	c.Become(next)
	return nil
}

// become makes an identity current and answers OK, unless making it ended in err.
func become(c *session.Session, next conn.Identity, err error) error {
	if err == nil {
		err = logIn(c, next)
	}
	if err == nil {
		c.Out.Raw(resp.OK)
	}
	return err
}

func whoAmI(c *session.Session, _ *gate.Request) error {
	c.Out.String(cmp.Or(c.Identity.User, defaultUser))
	return nil
}

func quit(c *session.Session, _ *gate.Request) error {
	c.Subs.End()
	c.Cache.End()
	c.Out.Raw(resp.OK)
	c.HangUp()
	return nil
}

// refuseHTTP keeps a web page from sending commands in the body of a request.
func refuseHTTP(c *session.Session, _ *gate.Request) error {
	c.Drop("protocol")
	return nil
}

func reset(c *session.Session, _ *gate.Request) error {
	c.Subs.End()
	c.Tx.End()
	c.Cache.End()
	c.Become(conn.Identity{Mode: link.Mode{DB: c.Snapshot.DB}, LibName: c.Identity.LibName, LibVersion: c.Identity.LibVersion})
	c.Out.Status("RESET")
	return nil
}

func ping(c *session.Session, r *gate.Request) error {
	var text []byte
	switch len(r.Args) {
	case 1:
	case 2:
		text = r.Args[1]
	default:
		return errs.Arity("ping")
	}
	inExec := c.Tx.State().Phase == gate.Executing
	if !inExec && (!c.Subs.CatchUp() || !c.Cache.CatchUp()) {
		return nil
	}
	switch {
	case !c.Identity.Mode.RESP3 && c.Subs.Active():
		c.Out.Array(2)
		c.Out.String("pong")
		c.Out.Bulk(text)
	case len(r.Args) == 2:
		c.Out.Bulk(text)
	default:
		c.Out.Status("PONG")
	}
	return nil
}

func echo(c *session.Session, r *gate.Request) error {
	c.Out.Bulk(r.Args[1])
	return nil
}

func selectDB(c *session.Session, r *gate.Request) error {
	db, ok := resp.ParseInt(r.Args[1])
	switch {
	case !ok:
		return errs.ErrNotInt
	case db < 0, c.Snapshot.Embedded() && db >= usualDBs: // The store has no limit of its own.
		return errs.Bad("DB index is out of range")
	}
	// Some clients, ioredis for one, go on after a failed SELECT, and would write to the wrong database
	// once Redis is back. Each database costs a lane, so only the usual ones are taken on trust. Few clusters have any.
	switch asked, err := c.Services.Upstream.CheckDB(int(db)); {
	case asked && err != nil:
		return err
	case !asked && (db >= usualDBs || c.Services.Upstream.Cluster()):
		c.HangUp()
		return err
	}
	next := c.Identity
	next.Mode.DB = int(db)
	return become(c, next, nil)
}
