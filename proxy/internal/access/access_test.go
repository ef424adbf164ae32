package access

import (
	"testing"

	"github.com/atomgate/atomgate/config"
)

func TestAPrivilegedCommandIsGrantedByNameOrByAll(t *testing.T) {
	for _, c := range []struct {
		commands             config.List
		ordinary, privileged Grant
	}{
		{nil, ByPattern, ByPattern},
		{config.List{"@all"}, ByPattern, ByPattern},
		{config.List{"*"}, ByPattern, NotGranted},
		{config.List{"CLIENT|*", "@admin"}, ByPattern, NotGranted},
		{config.List{"*", "client|kill"}, ByName, ByName},
		{config.List{"CLIENT"}, ByName, ByName},
		{config.List{}, NotGranted, NotGranted},
	} {
		users, err := New([]config.User{{Name: "app", Commands: c.commands}})
		if err != nil {
			t.Fatal(err)
		}
		for privileged, want := range map[bool]Grant{false: c.ordinary, true: c.privileged} {
			if got := users[0].Grant("CLIENT|KILL", []string{"@admin"}, privileged); got != want {
				t.Errorf("%q, privileged %v: got %d, want %d", c.commands, privileged, got, want)
			}
		}
	}
}
