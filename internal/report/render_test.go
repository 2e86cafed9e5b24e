package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/net/html"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

// Every piece of text that could format the comment or mention someone contains the word "odd".
var oddPieces = []string{
	"`", "```", "````\n", "\n```\nodd", "|", `\|`, `\`, "\n", "\n\n", "\r", "\r\r**odd**", "\x00", "\xff", "\u202e", "é", " ", "'",
	"</code>", "</details>", "</summary>", "<h1>odd</h1>", "<!--", "**odd**", "[odd](/odd)", " @odd ", "\n# odd", "\n> odd", "$odd$",
}

// oddAnswer returns a job on n projects in which all text from outside Atoll comes from
// calls to text.
func oddAnswer(rng *rand.Rand, n int, text func() string) answer {
	causes := []fsm.Cause{fsm.CauseError, fsm.CauseCancelled, fsm.CauseOutdated, fsm.CauseNoSite, fsm.CauseLocked, fsm.CauseBehind, fsm.CauseDeadLetter, fsm.CauseNoAccess}
	var results []result
	var skipped []fsm.Skip
	for i := range n {
		r := done(text(), fsm.Summary{Add: rng.IntN(9), Destroy: rng.IntN(3)}, "  # "+text()+" will be destroyed\n"+text())
		r.Project.Workspace, r.NodeName, r.Behind = text(), text(), rng.IntN(4) == 0
		switch kind := rng.IntN(12); {
		case i == n-1: // last, where a plain cut would lose it
			r.State, r.Reason = fsm.RunFailed, fsm.Reason{Cause: fsm.CauseError, Text: text() + " the cause"}
			r.Output.Shown += fsm.BlobID("\n│ Error: the heading\n" + text() + "\nthe last line\n")
			r.Note, r.Output.StateLock = text()+".", text()
			r.rescued = []fsm.Rescue{{StateFile: fsm.StateFile{Path: text()}}}
		case kind == 0:
			skipped = append(skipped, fsm.Skip{Project: r.Project, Reason: fsm.Reason{Cause: causes[rng.IntN(len(causes))], Text: text(), Commit: head}})
			continue
		case kind == 1:
			r.State, r.Reason = fsm.RunFailed, fsm.Reason{Cause: causes[rng.IntN(len(causes))], Text: text()}
		}
		results = append(results, r)
	}
	a := job(fsm.VerbPlan, results...)
	a.job.Skipped, a.job.User, a.job.State.BaseBranch, a.job.Selector.Dir = skipped, text(), text(), text()
	return a
}

func oddText(rng *rand.Rand) (s string) {
	for range 1 + rng.IntN(6) {
		s += oddPieces[rng.IntN(len(oddPieces))]
	}
	return s
}

var (
	fenceLine = regexp.MustCompile("^(> )?(```+)(\\w*)$")
	countsRow = regexp.MustCompile(`\| (\d+) \| \d+ \| (?:⚠️ \*\*)?(\d+)\** \| [^|]+ \|$`)
)

// checkShape returns the sums of the table's Add and Destroy columns.
func checkShape(t *testing.T, body string, limit int) (sum fsm.Summary) {
	t.Helper()
	if len(body) > limit || !utf8.ValidString(body) || strings.ContainsAny(body, "\r\x00\u202e") {
		t.Fatalf("%d bytes are over %d, or not all printable", len(body), limit)
	}
	var fence []string
	open := 0
	for line := range strings.SplitSeq(body, "\n") {
		m := fenceLine.FindStringSubmatch(line)
		switch {
		case fence != nil && !strings.HasPrefix(line, fence[1]):
			t.Fatalf("a block leaves its alert at %.80q", line)
		case fence != nil:
			if m != nil && len(m[2]) >= len(fence[2]) {
				fence = nil
			}
		case m != nil:
			fence = m
		case strings.HasPrefix(line, "<details"):
			open++
		case line == "</details>":
			open--
		case strings.HasPrefix(line, "| ") && countsRow.MatchString(line):
			m := countsRow.FindStringSubmatch(line)
			add, _ := strconv.Atoi(m[1])
			destroy, _ := strconv.Atoi(m[2])
			sum.Add, sum.Destroy = sum.Add+add, sum.Destroy+destroy
		}
	}
	if fence != nil || open != 0 {
		t.Fatalf("fence %q and %d folds are left open", fence, open)
	}
	return sum
}

func FuzzAnswerFitsAndKeepsErrorsAndTotals(f *testing.F) {
	for seed := range uint64(12) {
		f.Add(seed, uint16(seed*seed), "", uint32(0), seed%2 == 0)
	}
	f.Add(uint64(1), uint16(fsm.MaxProjects-1), "", uint32(0), false)
	f.Add(uint64(2), uint16(fsm.MaxProjects-1), "", uint32(0), true)
	f.Add(uint64(3), uint16(0), "x", uint32(1<<20), true)
	f.Add(uint64(4), uint16(6), "`", uint32(1<<12), false)
	f.Add(uint64(5), uint16(20), "<\n", uint32(1<<9), false)
	f.Fuzz(func(t *testing.T, seed uint64, n uint16, piece string, times uint32, roomy bool) {
		rng, projects, limit := rand.New(rand.NewPCG(seed, 0)), int(n)%fsm.MaxProjects+1, 65536
		if roomy {
			limit = 1_000_000
		}
		// The total size of huge texts is limited, so that each case stays quick.
		long, left := strings.Repeat(piece, min(int(times), 1<<20/max(len(piece), 1))), 2<<20
		a := oddAnswer(rng, projects, func() string {
			if left -= len(long); left < 0 {
				return oddText(rng)
			}
			return oddText(rng) + long
		})
		var want fsm.Summary
		for _, r := range a.results {
			if r.State == fsm.RunSucceeded {
				want.Add, want.Destroy = want.Add+r.Output.Summary.Add, want.Destroy+r.Output.Summary.Destroy
			}
		}
		body := write(t, a, limit)
		if got := checkShape(t, body, limit); got != want {
			t.Errorf("the table sums to %+v, want %+v", got, want)
		}
		texts := []string{" the cause\n", "the last line", "atoll state download", "\n\n**Next:** "}
		if !strings.Contains(long, "Error: ") {
			texts = append(texts, "Error: the heading")
		}
		if want.Destroy > 0 {
			texts = append(texts, "destroys "+plural(want.Destroy, "resource"))
		}
		for _, text := range texts {
			if !strings.Contains(body, text) {
				t.Errorf("%q is lost", text)
			}
		}

		for _, r := range a.results {
			a.job.Projects = append(a.job.Projects, r.Project)
		}
		a.results, a.job.Verb = nil, fsm.VerbUnlock
		checkShape(t, write(t, a, limit), limit)
		checkShape(t, write(t, a.refusing(fsm.Reason{Cause: fsm.CauseUsage, Text: long}), limit), limit)
	})
}

func TestExcerptCountsWhatItLeavesOut(t *testing.T) {
	var text strings.Builder
	for i := range 5000 {
		if fmt.Fprintln(&text, i); i == 2500 {
			text.WriteString("Plan: 1 to add\n")
		}
	}
	e, err := readExcerpt(strings.NewReader(text.String()), 4096, false)
	if err != nil {
		t.Fatal(err)
	}
	next := 0
	for line := range strings.Lines(e.within(1024).String()) {
		var gap int
		if _, err := fmt.Sscanf(line, "[… %d", &gap); err == nil {
			next += gap
		} else if line == "Plan: 1 to add\n" && next == 2501 {
			continue
		} else if next++; strings.TrimSpace(line) != strconv.Itoa(next-1) {
			t.Fatalf("line %d is %q", next-1, line)
		}
	}
	if next != 5000 || !strings.Contains(e.String(), "Plan: 1") {
		t.Errorf("it accounts for %d lines:\n%s", next, e)
	}
}

func TestGiteaRendersOddTextAsText(t *testing.T) {
	t.Parallel()
	g := harness.StartGitea(t)
	repo := g.NewRepo(t, nil)
	g.NewUser(t, "odd") // so that @odd could be a mention
	render := func(markdown string) (elements map[string]int, loose []string) {
		request, _ := json.Marshal(map[string]string{"Text": markdown, "Mode": "comment", "Context": "/" + repo.FullName()})
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, g.URL+"/api/v1/markdown", bytes.NewReader(request))
		req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"token " + g.Admin.Token}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil || resp.StatusCode != http.StatusOK {
			t.Fatal(resp, err)
		}
		defer resp.Body.Close()
		page, err := html.Parse(resp.Body)
		if err != nil {
			t.Fatal(err)
		}
		elements = map[string]int{}
		for n := range page.Descendants() {
			inCode := slices.ContainsFunc(slices.Collect(n.Ancestors()), func(n *html.Node) bool { return n.Data == "code" })
			if n.Type == html.ElementNode {
				elements[n.Data]++
				if n.Data == "blockquote" && strings.Contains(fmt.Sprint(n.Attr), "attention") {
					elements["alert"]++
				}
			} else if !inCode && strings.Contains(n.Data, "odd") {
				loose = append(loose, n.Data)
			}
		}
		return elements, loose
	}
	if elements, loose := render("@odd"); elements["a"] != 1 || len(loose) != 1 {
		t.Fatalf("a real mention goes unnoticed: %v, %q", elements, loose)
	}
	for seed := range uint64(25) {
		// The same answer with plain texts has the structure to expect.
		texts := rand.New(rand.NewPCG(seed, 1))
		// No two texts are equal, or plans would be shown as one.
		plain := oddAnswer(rand.New(rand.NewPCG(seed, 0)), 6, func() string { return fmt.Sprint("plain", texts.Uint32()) })
		body := write(t, oddAnswer(rand.New(rand.NewPCG(seed, 0)), 6, func() string { return fmt.Sprint(oddText(texts), "odd", texts.Uint32()) }), 65536)
		want, _ := render(write(t, plain, 65536))
		got, loose := render(body)
		if want["table"] != 1 || want["td"] != 6*5 || want["details"] != len(plain.results) || want["alert"] < 3 {
			t.Fatalf("seed %d: the plain answer renders as %v", seed, want)
		}
		for _, name := range []string{"table", "td", "details", "summary", "alert", "pre", "a", "h1"} {
			if got[name] != want[name] || loose != nil {
				t.Fatalf("seed %d: %d <%s>, want %d; outside code: %q\n%s", seed, got[name], name, want[name], loose, body)
			}
		}
	}
}
