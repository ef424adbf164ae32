package local

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/conn"
	"github.com/atomgate/atomgate/proxy/internal/gate"
)

// maxLabel bounds a client's name, and its library's name and version.
const maxLabel = 256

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

func setName(c *Client, r *gate.Request) (err error) {
	next := c.Identity
	next.Name, err = label("Client names", r.Args[2])
	return become(c, next, err)
}

func setInfo(c *Client, r *gate.Request) (err error) {
	next := c.Identity
	switch field, text := r.Args[2], r.Args[3]; {
	case catalog.Is(field, "LIB-NAME"):
		next.LibName, err = label("lib-name", text)
	case catalog.Is(field, "LIB-VER"):
		next.LibVersion, err = label("lib-ver", text)
	default:
		err = errs.Bad("Unrecognized option " + errs.Quote(field))
	}
	return become(c, next, err)
}

func getName(c *Client, _ *gate.Request) error {
	if c.Name == "" {
		c.Out.Nil()
	} else {
		c.Out.String(c.Name)
	}
	return nil
}

func getID(c *Client, _ *gate.Request) error {
	c.Out.Int(c.ID)
	return nil
}

// describe may be called from any goroutine.
func describe(c *conn.Conn) string {
	id := c.Shown()
	return fmt.Sprintf("id=%d addr=%s laddr=%s name=%s age=%d db=%d user=%s resp=%d lib-name=%s lib-ver=%s\n",
		c.ID, c.Guard.RemoteAddr(), c.Guard.LocalAddr(), id.Name, int(time.Since(c.Connected).Seconds()),
		id.Mode.DB, cmp.Or(id.User, defaultUser), protocolOf(id.Mode), id.LibName, id.LibVersion)
}

func describeSelf(c *Client, _ *gate.Request) error {
	c.Out.Verbatim(describe(c.Conn))
	return nil
}

// listClients shows a limited user only its own connections, since names often hold ids.
func listClients(c *Client, r *gate.Request) error {
	if len(r.Args) > 2 {
		return errs.Bad("CLIENT LIST takes no filter through atomgate")
	}
	seesAll := c.Account == nil || !c.Account.Limited
	var lines strings.Builder
	for _, other := range c.sidecar.Clients() {
		if seesAll || other.Shown().User == c.User {
			lines.WriteString(describe(other))
		}
	}
	c.Out.Verbatim(lines.String())
	return nil
}
