package local

import (
	"github.com/atomgate/atomgate/internal/resp"
	"github.com/atomgate/atomgate/proxy/internal/gate"
)

func writeText(w *resp.Writer, name, value string) {
	w.String(name)
	w.String(value)
}

func writeInt(w *resp.Writer, name string, value int64) {
	w.String(name)
	w.Int(value)
}

func gateReport(c *Client, _ *gate.Request) error {
	w := &c.Out
	findings := c.Report.Findings()
	w.Array(len(findings))
	for _, finding := range findings {
		w.Map(6)
		writeText(w, "rule", finding.Rule)
		writeText(w, "command", finding.Command)
		writeText(w, "keys", finding.Shape)
		writeText(w, "who", finding.Who)
		writeInt(w, "count", finding.Count)
		writeText(w, "fix", finding.Fix)
	}
	return nil
}

func gateScripts(c *Client, _ *gate.Request) error {
	w := &c.Out
	c.Meter.Flush()
	scripts := c.Budget.Summaries()
	w.Array(len(scripts))
	for _, script := range scripts {
		w.Map(8)
		writeText(w, "script", script.Name)
		writeText(w, "origin", string(script.Origin))
		writeInt(w, "calls", script.Calls)
		writeInt(w, "mean_us", script.Mean.Microseconds())
		writeInt(w, "worst_us", script.Worst.Microseconds())
		writeInt(w, "budget_us", script.Limit.Microseconds())
		writeInt(w, "overruns", script.Overruns)
		writeText(w, "state", script.State)
	}
	return nil
}
