package local

import (
	"fmt"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/gate"
	"github.com/atomgate/atomgate/proxy/internal/session"
)

// maxLabel bounds a client's name, and its library's name and version.
const maxLabel = 256

// label checks text that CLIENT LIST will show.
func label(what string, text []byte) (string, error) {
	if len(text) > maxLabel {
		return "", errs.Unsupported(fmt.Sprintf("%s cannot be longer than %d bytes.", what, maxLabel), "give the client a shorter name")
	}
	for _, b := range text {
		if b < '!' || b > '~' {
			return "", errs.Bad(what + " cannot contain spaces, newlines or special characters.")
		}
	}
	return string(text), nil
}

func setName(c *session.Session, r *gate.Request) (err error) {
	next := c.Identity
	next.Name, err = label("Client names", r.Args[2])
	return become(c, next, err)
}

func setInfo(c *session.Session, r *gate.Request) (err error) {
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

func getName(c *session.Session, _ *gate.Request) error {
	if c.Identity.Name == "" {
		c.Out.Nil()
	} else {
		c.Out.String(c.Identity.Name)
	}
	return nil
}

func getID(c *session.Session, _ *gate.Request) error {
	c.Out.Int(c.ID)
	return nil
}

func track(c *session.Session, r *gate.Request) error {
	if c.Tx.State().Watching { // The watch is on a connection that would not follow.
		return errs.Unsupported("CLIENT TRACKING cannot change while keys are watched", "send it before WATCH")
	}
	return c.Cache.Track(r.Args)
}

func describeTracking(c *session.Session, _ *gate.Request) error {
	c.Cache.Describe()
	return nil
}

func getRedirect(c *session.Session, _ *gate.Request) error {
	c.Out.Int(c.Cache.Redirect())
	return nil
}
