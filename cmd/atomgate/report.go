package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/redis/go-redis/v9"
	"go.yaml.in/yaml/v3"

	"github.com/atomgate/atomgate/internal/finding"
	"github.com/atomgate/atomgate/internal/remote"
)

type reportCmd struct {
	Sidecar  sidecarFlag `embed:""`
	Fleet    bool        `help:"Report on every sidecar of its fleet."`
	JSON     bool        `name:"json" xor:"form" help:"Print JSON."`
	Baseline bool        `xor:"form" help:"Print a policy section whose exemptions let the audited traffic pass."`
}

func (c reportCmd) Run() error {
	findings, err := c.fetch()
	switch {
	case err != nil:
		return err
	case c.JSON:
		out := json.NewEncoder(os.Stdout)
		out.SetEscapeHTML(false)
		out.SetIndent("", "  ")
		return out.Encode(findings)
	case c.Baseline:
		return printBaseline(os.Stdout, findings)
	}
	return printFindings(os.Stdout, findings)
}

func (c reportCmd) fetch() ([]finding.Finding, error) {
	sidecar, err := remote.New(c.Sidecar.URL)
	if err != nil {
		return nil, err
	}
	defer sidecar.Close()
	ctx, cancel := context.WithTimeout(context.Background(), remote.ReportTimeout)
	defer cancel()
	words := []string{"GATE.REPORT"}
	if c.Fleet {
		words = append(words, "FLEET")
	}
	findings, err := decodeFindings(sidecar.Do(ctx, words...))
	if err != nil {
		return nil, fmt.Errorf("no report: %w", sidecar.Explain(err))
	}
	return findings, nil
}

// decodeFindings goes by way of JSON, whose names a finding's fields have.
func decodeFindings(reply *redis.Cmd) ([]finding.Finding, error) {
	var rows [][]json.RawMessage
	if err := cmp.Or(reply.Err(), recode(reply, &rows)); err != nil {
		return nil, err
	}
	findings := make([]finding.Finding, len(rows))
	for i, row := range rows {
		var fields []string
		for at := 1; at < len(row); at += 2 {
			fields = append(fields, string(row[at-1])+":"+string(row[at]))
		}
		if err := json.Unmarshal([]byte("{"+strings.Join(fields, ",")+"}"), &findings[i]); err != nil {
			return nil, err
		}
		if findings[i].Level == "" {
			return nil, errors.New("it is of an older release; upgrade it, or send it GATE.REPORT")
		}
	}
	return findings, nil
}

func recode(reply *redis.Cmd, rows *[][]json.RawMessage) error {
	text, err := json.Marshal(reply.Val())
	if err != nil {
		return err
	}
	return json.Unmarshal(text, rows)
}

var headings = map[finding.Level]string{
	finding.WouldRefuse: "Would be refused without the audit",
	finding.Refused:     "Refused by the policy",
	finding.Unsupported: "Refused whatever the policy says",
	finding.Race:        "Races that can lose data",
	finding.Warning:     "Warnings",
	finding.Note:        "Often harmless",
	finding.Exempt:      "Exempt",
}

func printFindings(out io.Writer, findings []finding.Finding) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	var lines strings.Builder
	uses := map[finding.Level]int64{}
	var level finding.Level
	for _, f := range findings {
		if f.Level != level {
			level = f.Level
			fmt.Fprintf(&lines, "\n%s\n  COUNT\tLAST\tRULE\tCOMMAND\tKEYS\tWHO\tFIX\n", headings[level])
		}
		uses[level] += f.Count
		fmt.Fprintf(&lines, "  %d\t%v ago\t%s\t%s\t%s\t%s\t%s\n",
			f.Count, time.Duration(f.Age)*time.Second, f.Rule, f.Command, orDash(f.Shape), orDash(f.Who), f.Fix)
	}
	summary := fmt.Sprintf("Findings: %d. Commands that enforcing would refuse: %d.", len(findings), uses[finding.WouldRefuse])
	if n := uses[finding.Unsupported]; n > 0 {
		summary += fmt.Sprintf(" Commands that fail already, as unsupported: %d.", n)
	}
	_, err := fmt.Fprintf(table, "%s\n%s", summary, &lines)
	return errors.Join(err, table.Flush())
}

func orDash(text string) string { return cmp.Or(text, "-") }

func printBaseline(out io.Writer, findings []finding.Finding) error {
	type section struct {
		Exempt []*yaml.Node `yaml:"exempt"`
	}
	var policy section
	for _, entry := range finding.Baseline(findings) {
		node := new(yaml.Node)
		if err := node.Encode(entry.Exemption); err != nil {
			return err
		}
		node.HeadComment = strings.Join(entry.Comments, "\n")
		policy.Exempt = append(policy.Exempt, node)
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(map[string]section{"policy": policy}), encoder.Close())
}
