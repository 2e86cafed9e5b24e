package config

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/patternmatcher"
)

// naive is the definition of when_modified.
func naive(t testing.TB, dir string, patterns []string) func(file string) bool {
	var joined []string
	for _, p := range patterns {
		p, exclude := strings.CutPrefix(strings.TrimSpace(p), "!")
		// What lies outside the repository matches nothing, but the library would clean "!../../a" to "a".
		if p = path.Join(dir, p); strings.HasPrefix(p, "../") {
			continue
		}
		if exclude {
			p = "!" + p
		}
		joined = append(joined, p)
	}
	m := must(patternmatcher.New(joined))(t)
	return func(file string) bool { return must(m.MatchesOrParentMatches(file))(t) }
}

func TestPatternsAgreeWithPatternmatcher(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 2026))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	join := func(most int, choices ...string) string {
		segments := make([]string, 1+random.IntN(most))
		for i := range segments {
			segments[i] = pick(choices...)
		}
		return strings.Join(segments, "/")
	}
	var included, tried int
	for range 12 {
		var changed []string
		for range 60 {
			changed = append(changed, join(4, "a", "a", "b", "x", "ab", "a.tf", "a-b", "é.tf", "{a,b}", "*"))
		}
		set, cache := newFileSet(changed), tails{}
		for range 100 {
			dir := path.Clean(join(2, ".", "a", "b"))
			var texts []string
			var patterns []pattern
			for range 1 + random.IntN(3) {
				text := pick("", "", "", "!", "/", " ") +
					join(3, "a", "b", "x", "..", "..", ".", "", "*", "**", "**", "*.tf", "?", "a*", "**b", "a**", "[a-b]", "[^a]", "a[^x]b", `\*`, `\.`, "{a,b}", "é*")
				texts, patterns = append(texts, text), append(patterns, must(cache.compile(text))(t))
			}
			want, got := naive(t, dir, texts), set.included(dir, patterns)
			for i, file := range set.files {
				if tried++; want(file) != (got.Bit(i) == 1) {
					t.Fatalf("in %q, %q includes %q: want %v", dir, texts, file, want(file))
				}
				included += int(got.Bit(i))
			}
		}
		if set.index == nil {
			t.Error("the index was never used")
		}
	}
	if included < tried/50 {
		t.Errorf("only %d of %d files were included, which proves little", included, tried)
	}
}

// BenchmarkSelect times everything from the list of files and the config's
// text to the selected projects. It reports how much longer patternmatcher
// alone would take, estimated from one project in 49.
func BenchmarkSelect(b *testing.B) {
	const projects, changes, stride = 5000, 3000, 49
	var config strings.Builder
	var names, changed, dirs []string
	var patterns [][]string
	config.WriteString("version: 3\nprojects:\n")
	for i := range projects {
		dir, watched := fmt.Sprintf("live/region-%d/service-%d", i%20, i), []string{"**/*.tf*", "**/*.tofu", "**/*.tofu.json", "**/terragrunt.hcl", "**/.terraform.lock.hcl"}
		fmt.Fprintf(&config, "- name: p%d\n  dir: %s\n", i, dir)
		if i%2 == 1 {
			watched = []string{"*.tf", fmt.Sprintf("../../../modules/m%d/**/*.tf", i%500), fmt.Sprintf("../../../**/vars-%d.tfvars", i), "!../../../modules/**/test"}
			fmt.Fprintf(&config, "  autoplan:\n    when_modified: [\"%s\"]\n", strings.Join(watched, `", "`))
		}
		dirs, patterns, names = append(dirs, dir), append(patterns, watched), append(names, dir+"/main.tf", dir+"/outputs.tf", dir+"/README.md")
	}
	random := rand.New(rand.NewPCG(4, 2026))
	for _, i := range random.Perm(len(names))[:changes*2/3] {
		changed = append(changed, names[i])
	}
	for i := range changes / 3 {
		changed = append(changed, fmt.Sprintf("modules/m%d/%s/f%d.tf", random.IntN(200), []string{"src", "test"}[i%2], i))
	}
	names = append(names, "atlantis.yaml")
	rules, read := rulesOf(b, "", Defaults{}), files{"atlantis.yaml": config.String()}.read

	var selected []Project
	for b.Loop() {
		selected = must(must(rules.Load(treeOf(names, read)))(b).Changed(changed, true))(b)
	}
	fast, start, sampled := b.Elapsed()/time.Duration(b.N), time.Now(), 0
	for i := 0; i < projects; i, sampled = i+stride, sampled+1 {
		want := slices.ContainsFunc(changed, naive(b, dirs[i], patterns[i]))
		equal(b, dirs[i], slices.ContainsFunc(selected, func(p Project) bool { return p.Dir == dirs[i] }), want)
	}
	b.ReportMetric(time.Since(start).Seconds()*projects/float64(sampled)/fast.Seconds(), "x-naive")
	b.ReportMetric(float64(len(selected)), "selected")
}
