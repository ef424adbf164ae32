package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/atomgate/atomgate/internal/remote"
)

type holdsCmd struct {
	Sidecar sidecarFlag `embed:""`
	Glob    string      `arg:"" default:"*" help:"Only the names that match."`
}

func (c holdsCmd) Run() error {
	sidecar, err := remote.New(c.Sidecar.URL)
	if err != nil {
		return err
	}
	defer sidecar.Close()
	holds, err := sidecar.Holds(c.Glob)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "KIND\tNAME\tFENCE\tOWNER\tHELD\tTTL\tWAITING")
	for _, h := range holds {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\t%d\n",
			h.Kind, cell(h.Name), h.Fence, cell(h.Owner), roughly(h.Held), roughly(h.TTL), h.Waiting)
	}
	return table.Flush()
}

// cell quotes a client's text if it could shift the columns or steer the terminal.
func cell(text string) string {
	quoted := strconv.Quote(text)
	if quoted != `"`+text+`"` || strings.Contains(text, " ") {
		return quoted
	}
	return orDash(text)
}

func roughly(d time.Duration) string {
	switch {
	case d < 0:
		return "-"
	case d < time.Second:
		return d.String()
	}
	return d.Round(time.Second).String()
}
