package gate

import (
	"strings"

	"github.com/atomgate/atomgate/internal/errs"
	"github.com/atomgate/atomgate/proxy/internal/access"
	"github.com/atomgate/atomgate/proxy/internal/catalog"
	"github.com/atomgate/atomgate/proxy/internal/policy"
	"github.com/atomgate/atomgate/proxy/internal/registry"
)

func grantOf(user *access.User, r *Request) access.Grant {
	if user.NamesSubcommand(r.Entry.Name, r.Args) {
		return access.ByName
	}
	return r.Entry.Grants[user.Index]
}

func permitCommand(caller *Caller, r *Request) error {
	user := caller.User
	if user == nil || r.Entry.Has(registry.ForEveryone) || grantOf(user, r) != access.NotGranted {
		return nil
	}
	return errs.NoPerm(user.Name, "run the '"+strings.ToLower(r.Entry.Name)+"' command")
}

// permitKeys keeps a limited user to its own keys and channels.
func permitKeys(caller *Caller, r *Request, keys *catalog.Keys) error {
	user, e := caller.User, r.Entry
	switch {
	case user == nil || !user.Limited || e.Has(registry.ShowsNoKeys):
		return nil
	case e.Rules&policy.Channels != 0 && e.Kind == registry.Local:
		return user.CheckChannels(r.Args[1:], e.Has(registry.NamesPatterns))
	case e.Rules&policy.Channels != 0:
		return user.CheckChannels(r.Args[1:2], false)
	}
	namesAllItsKeys := len(keys.All) > 0 && !keys.Indirect && !e.Has(registry.HidesKeys)
	reachesOthers := !namesAllItsKeys || e.Rules&(policy.RawScript|policy.Dangerous) != 0
	if reachesOthers && grantOf(user, r) != access.ByName {
		return errs.NoPerm(user.Name, "run this '"+strings.ToLower(e.Name)+"' command: it could reach or show other keys, so it must be granted by name")
	}
	return user.CheckKeys(keys.All)
}
