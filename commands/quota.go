package commands

import (
	"slices"

	"github.com/atomgate/atomgate/scripts"
)

var (
	quotaSpin    = scripts.Builtin("quota_spin")
	quotaSpinID  = scripts.Builtin("quota_spin_id")
	quotaTake    = scripts.Builtin("quota_take")
	quotaTakeAny = scripts.Builtin("quota_take_any")
	quotaReserve = scripts.Builtin("quota_reserve")
	quotaCharge  = scripts.Builtin("quota_charge")
	quotaSettle  = scripts.Builtin("quota_settle")
	quotaRefund  = scripts.Builtin("quota_refund")
	quotaReset   = scripts.Builtin("quota_reset")
	quotaGrant   = scripts.Builtin("quota_grant")
	quotaInfo    = scripts.Builtin("quota_info")
)

var (
	planOption   = option("PLAN", text("plan"))
	memberOption = option("MEMBER", text("member"))
	byOption     = option("BY", block("by", text("word"), text("value"))).repeated()
	zoneOption   = option("TZ", text("zone"))
	anchorOption = option("ANCHOR", text("date"))
	keepOption   = option("KEEP", text("duration"))
	requiredID   = text("request-id").after("ID")

	subjectArgs = []Arg{text("name"), text("subject")}
	// termsArgs say which limits a take falls under.
	termsArgs = []Arg{
		option("LIMIT", integer("n")), option("WINDOW", text("window")), zoneOption, anchorOption,
		option("AND", text("name")).repeated(), planOption, memberOption, byOption,
	}
	peekArgs = slices.Concat(subjectArgs, []Arg{option("COST", integer("n"))}, termsArgs, []Arg{flag("DETAIL")})
)

func ofSubject(args ...Arg) []Arg { return slices.Concat(subjectArgs, args) }

var quotaCommands = []Command{
	{
		Name: "TRYSPIN", Group: "quota", Writes: true, Takes: true, plan: ofQuotas(planSpin),
		Summary: "Takes one unit of the quota spins: 1 if allowed, 0 if denied.",
		Args: []Arg{
			text("player"), block("terms", integer("limit"), text("window")).optional(),
			zoneOption, anchorOption, planOption, memberOption, byOption, requestID, keepOption,
		},
	},
	{
		Name: "QUOTA.TAKE", Group: "quota", Writes: true, Takes: true, plan: ofQuotas(planTake),
		Summary: "Charges one or more quotas of a subject, all or none.",
		Args:    slices.Concat(peekArgs, []Arg{requestID, keepOption, option("WAIT", text("duration"))}),
	},
	{
		Name: "QUOTA.PEEK", Group: "quota", plan: ofQuotas(planTake),
		Summary: "Says whether a take would be allowed, and changes nothing.",
		Args:    peekArgs,
	},
	{
		Name: "QUOTA.SETTLE", Group: "quota", Writes: true, plan: ofQuotas(planSettle),
		Summary: "Turns a take into one of its true cost, once.",
		Args:    slices.Concat(ofSubject(text("request-id"), integer("cost")), termsArgs),
	},
	{
		Name: "QUOTA.CHARGE", Group: "quota", Writes: true, plan: ofQuotas(planCharge),
		Summary: "Records usage that has happened, once for each ID, whether it fits or not.",
		Args:    slices.Concat(ofSubject(integer("cost"), requiredID, keepOption), termsArgs),
	},
	{
		Name: "QUOTA.REFUND", Group: "quota", Writes: true, plan: ofQuotas(planRefund),
		Summary: "Gives back the units of one take, once.",
		Args:    ofSubject(text("request-id"), memberOption, byOption),
	},
	{
		Name: "QUOTA.RESET", Group: "quota", Writes: true, plan: ofQuotas(planQuotaReset),
		Summary: "Empties a subject's count, and ends its block.",
		Args:    ofSubject(memberOption, byOption),
	},
	{
		Name: "QUOTA.OVERRIDE", Group: "quota", Writes: true, Privileged: true, plan: ofQuotas(planOverride),
		Summary: "Sets or removes one subject's own limit.",
		Args:    ofSubject(text("limit|NONE"), memberOption, byOption, option("TTL", text("duration"))),
	},
	{
		Name: "QUOTA.GRANT", Group: "quota", Writes: true, Privileged: true, plan: ofQuotas(planGrant),
		Summary: "Adds to a balance, or bonus units that outlive windows, once for each ID.",
		Args:    ofSubject(integer("units"), requiredID, keepOption, memberOption, byOption),
	},
	{
		Name: "QUOTA.INFO", Group: "quota", plan: ofQuotas(planQuotaInfo),
		Summary: "Shows a subject's limits, where they come from, and what is used.",
		Args:    ofSubject(planOption, memberOption, byOption),
	},
}

// quotaPlanner is a Planner at work on this family's commands.
type quotaPlanner struct{ *Planner }

func ofQuotas(plan func(quotaPlanner, *Plan)) func(*Planner, *Plan) {
	return func(p *Planner, into *Plan) { plan(quotaPlanner{p}, into) }
}
