package store

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/atoll/atoll/fsm"
)

// parseMembership reads members such as "a:voter b:voter,silent=40s c:zone=z1".
func parseMembership(text string, wanted int) membership {
	g := membership{wanted: wanted, Autopilot: Autopilot{ReplaceAfter: 30 * time.Second, RemoveAfter: time.Hour}}
	for i, field := range strings.Fields(text) {
		name, traits, _ := strings.Cut(field, ":")
		s := member{Node: fsm.Node{ID: fsm.NodeID(fmt.Sprint(i)), Name: name}, inTouch: true, stable: true}
		for trait := range strings.SplitSeq(traits, ",") {
			switch key, value, _ := strings.Cut(trait, "="); key {
			case "voter":
				s.voter = true
			case "silent":
				s.silence, _ = time.ParseDuration(value)
				s.inTouch, s.stable = false, false
			case "new":
				s.stable = false
			case "zone":
				s.Zone = value
			case "maintained":
				s.inMaintenance, s.cordoned = true, true
			case "worker":
				s.NeverVotes = true
			case "busy":
				s.busy = true
			case "lagging":
				s.lagging = true
			case "expelled":
				s.expelled = true
			}
		}
		g.members = append(g.members, s)
	}
	return g
}

// settle makes every change that is due, and calls each before it.
func (g *membership) settle(t rapid.TB, each func(change)) {
	for range 50 {
		c, due := g.next()
		if !due {
			return
		}
		each(c)
		if i := slices.IndexFunc(g.members, c.member.is); c.action == remove {
			g.members = slices.Delete(g.members, i, i+1)
		} else {
			g.members[i].voter = c.action == promote
		}
	}
	t.Fatalf("the membership never settles: %+v", g)
}

func TestMembershipChanges(t *testing.T) {
	const two = "a:voter b:voter "
	for _, tt := range []struct {
		name, members string
		wanted        int
		want          string
	}{
		{"a standby stands by", two + "c:voter d", 3, ""},
		{"growing", "a:voter b c", 3, "+b +c"},
		{"a new node must be stable first", two + "c:new", 3, ""},
		{"a worker never votes", two + "c:worker", 3, ""},
		{"shrinking keeps the first pods", "n-8:voter n-9:voter n-10:voter n-11:voter n-7:voter", 3, "-n-11 -n-10"},
		{"shrinking drops the dead first", "a:voter,silent=5s b:voter c:voter d:voter e:voter", 3, "-a -e"},
		{"no shrinking during maintenance", two + "c:voter,maintained d:voter e:voter", 3, ""},
		{"a voter that restarts stays a voter", two + "c:voter,silent=10s d", 3, ""},
		{"a standby replaces the dead", two + "c:voter,silent=40s d", 3, "-c +d"},
		{"but not one under maintenance", two + "c:voter,silent=2h,maintained d", 3, ""},
		{"a wiped node replaces its former self", two + "c:voter,silent=4s,maintained c:maintained", 3, "xc +c"},
		{"two live nodes with one name", two + "c:voter c", 5, ""},
		{"the dead are removed", two + "c:voter d:silent=2h", 3, "xd"},
		{"but never below three voters", two + "c:voter,silent=2h", 3, ""},
		{"nor below the quorum of five", two + "c:voter d:voter,silent=2h e:voter,silent=2h", 5, "xd xe"},
		{"a removal that would cost the quorum waits", "a:voter b:voter,silent=5s c:voter,expelled", 3, ""},
		{"so does one that would cut an apply short", two + "c:voter d:expelled,busy", 3, ""},
		{"a standby that cannot catch up blocks nothing", two + "c:lagging d", 3, "+d"},
		{"zones", "a:voter,zone=1 b:voter,zone=1 c:voter,zone=2 d:zone=2 e:zone=3", 3, "+e -b"},
	} {
		var got []string
		g := parseMembership(tt.members, tt.wanted)
		g.settle(t, func(c change) {
			got = append(got, map[action]string{promote: "+", demote: "-", remove: "x"}[c.action]+c.member.Name)
		})
		if strings.Join(got, " ") != tt.want {
			t.Errorf("%s: the changes are %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestNoMembershipChangeCostsTheQuorum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		traits := rapid.SampledFrom([]string{"", "", "silent=5s", "silent=40s", "silent=2h", "new", "maintained", "maintained,silent=2h", "worker", "expelled"})
		members := "z:voter,zone=1"
		for range rapid.IntRange(0, 7).Draw(t, "members") {
			members += fmt.Sprintf(" %s:%s,%s,zone=%d", rapid.StringMatching("[a-h]").Draw(t, "name"),
				rapid.SampledFrom([]string{"", "voter"}).Draw(t, "role"), traits.Draw(t, "trait"), rapid.IntRange(1, 3).Draw(t, "zone"))
		}
		g := parseMembership(members, rapid.SampledFrom([]int{1, 3, 5}).Draw(t, "wanted"))
		quorate := func() bool { return len(g.liveVoters(func(member) bool { return false })) > len(g.voters())/2 }
		if !quorate() {
			t.Skip("there would be no leader")
		}
		g.settle(t, func(c change) {
			if !quorate() {
				t.Fatalf("no quorum before %+v", c)
			}
		})
		if !quorate() {
			t.Fatalf("no quorum at the end: %+v", g)
		}
	})
}
