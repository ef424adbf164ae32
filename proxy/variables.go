package proxy

import (
	"regexp"
	"slices"

	"github.com/atomgate/atomgate/config"
)

// variable matches a value, or a part of a URL, that is wholly $NAME, ${NAME} or $(NAME).
var variable = regexp.MustCompile(`(^|[:/@=])\$[({]?[A-Za-z_]\w*[)}]?($|[:/@?&])`)

// warnOfVariables never shows a value, since it may be a real password that starts with $.
func warnOfVariables(cfg *config.Config) (warnings []string) {
	const inFull = "write the value itself"
	up := &cfg.Upstream
	for _, setting := range []struct {
		key    string
		values []string
		way    string
	}{
		{"upstream.url", []string{up.URL}, "set ATOMGATE_UPSTREAM_PASSWORD for the password, or ATOMGATE_UPSTREAM for the whole URL, and write a real $ as %24"},
		{"upstream.seeds", up.Seeds, "set ATOMGATE_UPSTREAM to a URL with ?addr="},
		{"upstream.server_name", []string{up.ServerName}, inFull},
		{"upstream.sentinel.master", []string{up.Sentinel.Master}, inFull},
		{"upstream.sentinel.addrs", up.Sentinel.Addrs, inFull},
		{"upstream.sentinel.username", []string{up.Sentinel.Username}, inFull},
		{"announce", []string{cfg.Announce}, inFull},
	} {
		if slices.ContainsFunc(setting.values, variable.MatchString) {
			warnings = append(warnings, setting.key+" seems to hold a variable, and variables are not expanded; "+setting.way)
		}
	}
	return warnings
}
