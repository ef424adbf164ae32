package config

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// noBreakSpace comes with text that is copied from a web page.
const noBreakSpace = "\u00a0"

// mayBeEmpty matches a summary, and the sections, where nothing under the heading plainly means the defaults.
var mayBeEmpty = regexp.MustCompile(`^(|tls|upstream(\.sentinel|\.seeds)?|quotas|boards|semaphores|locks|receipts|keys(\.layout|\.allow)?|` +
	`policy(\.exempt(\[\d+\]\.reason)?)?|fleet|budget|commands(\..*\.(args|summary))?|users|limits)$`)

// checkWritten refuses what YAML accepts but reads as something that its writer
// cannot have meant. A key with no value would count as left out, and a user's
// keys or a client_ca that is left out lets everything through.
func (p *problems) checkWritten(node *yaml.Node, key string) {
	where := fmt.Sprintf("line %d: %s", node.Line, key)
	if node.Kind == yaml.AliasNode && node.Alias.Kind == yaml.ScalarNode {
		node = node.Alias
	}
	switch node.Kind {
	case yaml.MappingNode:
		for i := 0; i < len(node.Content); i += 2 {
			p.checkWritten(node.Content[i+1], strings.TrimPrefix(key+"."+node.Content[i].Value, "."))
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			p.checkWritten(item, fmt.Sprintf("%s[%d]", key, i))
		}
	case yaml.ScalarNode:
		null := node.Tag == "!!null"
		empty := null || strings.TrimSpace(node.Value) == ""
		meansDefaults := null && mayBeEmpty.MatchString(key)
		p.addIf(empty && !meansDefaults, where, "has no value; give it one, or leave it out")
		pasted := strings.IndexAny(node.Value, "“”„‘’"+noBreakSpace) == 0
		p.addIf(pasted && !strings.HasSuffix(key, ".summary") && !strings.HasSuffix(key, ".reason"),
			where, "starts with a curly quote or a no-break space, which YAML takes as part of the value; type a plain one")
	}
}
