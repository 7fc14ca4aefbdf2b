package replay

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/policy/identity"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/replay/accesslog"
)

// worstHit is how many clients a report names.
const worstHit = 10

// tally counts the decisions of one trial. It grows with the clients, not with the requests.
type tally struct {
	totals   Totals
	from, to int64
	timeline timeline
	longest  time.Duration

	// A client is its id where it has one, otherwise its address as that is counted.
	byID      map[string]*client
	byAddress map[[16]byte]*client
	tiers     map[*rules.Tier]*tierTally
	rules     map[*rules.Rule]*share

	knownGood *KnownGood
	good      share
	goodSeen  clientSet
	peaks     bool
}

type client struct {
	name string
	Counts
}

type clientSet map[*client]struct{}

// share is some of the requests, and the clients that were refused or delayed in them.
type share struct {
	Counts
	affected clientSet
}

func (s *share) add(c *client, refused, delayed bool) {
	s.Counts.add(refused, delayed)
	if refused || delayed {
		if s.affected == nil {
			s.affected = clientSet{}
		}
		s.affected[c] = struct{}{}
	}
}

// tierTally counts for the limits that a rule sets for one plan or one client.
type tierTally struct {
	rule     *share
	override string
	limits   []limitTally // parallel to Tier.Limits
}

type limitTally struct {
	name string
	share
	peaks *peakMeter
}

func newTally(knownGood *KnownGood, peaks bool) *tally {
	return &tally{
		byID: map[string]*client{}, byAddress: map[[16]byte]*client{}, goodSeen: clientSet{},
		tiers: map[*rules.Tier]*tierTally{}, rules: map[*rules.Rule]*share{},
		knownGood: knownGood, peaks: peaks,
	}
}

func (t *tally) add(r *accesslog.Record, a *rules.Admission) {
	refused := a.RefusedByLimit()
	delayed := a.Refusal == nil && a.Delay() > 0
	if a.Refusal != nil && !refused {
		t.totals.Invalid++
	}
	if delayed {
		t.longest = max(t.longest, a.Delay())
	}
	t.from, t.to = cmp.Or(t.from, r.Time), r.Time
	t.totals.add(refused, delayed)
	t.timeline.at(r.Time).add(refused, delayed)

	c := t.client(r, a)
	c.add(refused, delayed)
	if t.knownGood != nil && t.knownGood.has(cmp.Or(a.Client.ID, r.Client, r.Name), a.Request.Addr) {
		t.goodSeen[c] = struct{}{}
		t.good.add(c, refused, delayed)
	}
	t.addStage(&a.Instance, a, c, delayed)
	t.addStage(&a.Shared, a, c, delayed)
}

func (t *tally) client(r *accesslog.Record, a *rules.Admission) *client {
	if id := cmp.Or(a.Client.ID, r.Client); id != "" {
		if t.byID[id] == nil {
			c := &client{name: strings.Clone(id)}
			t.byID[c.name] = c
		}
		return t.byID[id]
	}
	network := a.Request.Addr.As16()
	if a.Request.Addr.Is6() {
		clear(network[8:])
	}
	c := t.byAddress[network]
	if c == nil {
		c = &client{name: cmp.Or(r.Name, a.Address())}
		t.byAddress[network] = c
	}
	return c
}

func (t *tally) addStage(stage *rules.Stage, a *rules.Admission, c *client, delayed bool) {
	items := stage.Decision.Items
	for h, hit := range stage.Hits {
		tier := t.tier(hit, a.Client.ID)
		var ruleRefused, ruleDelayed bool
		for ; len(items) > 0 && items[0].Charge == h; items = items[1:] {
			item := &items[0]
			refused := item.Outcome != engine.Allowed
			held := delayed && stage.Decision.Delay > 0 && item.Limit.Kind == algorithm.LeakyBucket && !item.Shadow
			ruleRefused, ruleDelayed = ruleRefused || refused, ruleDelayed || held

			limit := &tier.limits[slices.IndexFunc(tier.limits, func(l limitTally) bool { return l.name == item.Limit.Name })]
			limit.add(c, refused, held)
			if limit.peaks != nil {
				limit.peaks.add(&item.Limit.Params, hit.Key, t.to, hit.Rule.Config.Cost)
			}
		}
		tier.rule.add(c, ruleRefused, ruleDelayed)
	}
}

func (t *tally) tier(hit rules.Hit, clientID string) *tierTally {
	if tier := t.tiers[hit.Tier.Stated()]; tier != nil {
		return tier
	}
	if t.rules[hit.Rule] == nil {
		t.rules[hit.Rule] = new(share)
	}
	tier := &tierTally{rule: t.rules[hit.Rule]}
	if hit.Tier.Override {
		tier.override = strings.Clone(clientID)
	}
	for _, spec := range hit.Tier.Limits {
		limit := limitTally{name: spec.LimitName()}
		if t.peaks && spec.Unit == algorithm.Requests && !isConcurrent(spec) {
			limit.peaks = newPeakMeter(spec)
		}
		tier.limits = append(tier.limits, limit)
	}
	t.tiers[hit.Tier.Stated()] = tier
	return tier
}

func (t *tally) affected() []*client {
	var hit []*client
	for _, clients := range []iter.Seq[*client]{maps.Values(t.byID), maps.Values(t.byAddress)} {
		for c := range clients {
			if c.touched() {
				hit = append(hit, c)
			}
		}
	}
	return hit
}

func (t *tally) sum() Totals {
	sum := t.totals
	sum.Allowed = sum.Requests - sum.Refused - sum.Invalid
	sum.LongestDelay = t.longest.Seconds()
	sum.Clients, sum.Affected = len(t.byID)+len(t.byAddress), len(t.affected())
	if t.knownGood != nil {
		sum.KnownGood = &GoodShare{
			Counts: t.good.Counts, Clients: len(t.goodSeen), Affected: len(t.good.affected),
			FalsePositiveRate: float64(t.good.Refused) / float64(max(t.good.Requests, 1)),
		}
	}
	return sum
}

func (t *tally) report(g *rules.Generation) *Report {
	r := &Report{
		Totals: t.sum(), From: time.UnixMicro(t.from).UTC(), To: time.UnixMicro(t.to).UTC(),
		Rules: []RuleReport{}, WorstHit: []ClientReport{}, timeline: &t.timeline,
	}
	for _, rule := range g.Rules {
		r.Rules = append(r.Rules, t.ruleReport(rule))
	}
	hit := t.affected()
	slices.SortFunc(hit, func(a, b *client) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(b.Delayed, a.Delayed), strings.Compare(a.name, b.name))
	})
	for _, c := range hit[:min(len(hit), worstHit)] {
		_, good := t.goodSeen[c]
		r.WorstHit = append(r.WorstHit, ClientReport{c.name, c.Counts, good})
	}
	return r
}

// ruleReport lists the limits of the rule and of all its plans, then those of the overrides that saw traffic.
func (t *tally) ruleReport(rule *rules.Rule) RuleReport {
	report := RuleReport{Name: rule.Name, Shadow: rule.Config.Shadow, Limits: []LimitReport{}}
	if s := t.rules[rule]; s != nil {
		report.Counts, report.Affected = s.Counts, len(s.affected)
	}
	tiers := []*rules.Tier{rule.Tier(identity.Client{})}
	if len(rule.Config.Plans) > 0 {
		tiers = nil
	}
	for _, plan := range rule.Config.Plans {
		tiers = append(tiers, rule.Tier(identity.Client{Plan: plan.Name}))
	}
	for _, id := range slices.Sorted(maps.Keys(rule.Config.Overrides)) {
		if tier := rule.Tier(identity.Client{ID: id}); t.tiers[tier] != nil {
			tiers = append(tiers, tier)
		}
	}
	for _, tier := range tiers {
		for i, spec := range tier.Limits {
			limit := LimitReport{Name: spec.LimitName(), Limit: limitText(spec), Algorithm: spec.Algorithm().String(), Plan: tier.Plan}
			if counted := t.tiers[tier]; counted != nil {
				l := counted.limits[i]
				limit.Counts, limit.Affected, limit.peaks, limit.Override = l.Counts, len(l.affected), l.peaks, counted.override
			}
			report.Limits = append(report.Limits, limit)
		}
	}
	return report
}

func limitText(spec algorithm.Spec) string {
	text := spec.String()
	if spec.Unit != algorithm.Requests {
		text += " " + spec.Unit.String()
	}
	if spec.Burst != 0 {
		text += ", burst " + grouped(spec.Burst)
	}
	return text
}
