package bench

import (
	"fmt"
	"os"
	"runtime"
	"text/tabwriter"
	"time"
)

// figure is a number with its unit.
type figure struct {
	value  float64
	format string
}

func (f figure) String() string { return fmt.Sprintf(f.format, f.value) }

func seconds(d time.Duration) figure { return figure{d.Seconds(), "%.3f s"} }

func perSecond(n int, d time.Duration) figure { return figure{float64(n) / d.Seconds(), "%.0f/s"} }

func perItem(n int, d time.Duration) figure {
	return figure{d.Seconds() * 1000 / float64(n), "%.3f ms each"}
}

// target is a bound on a ratio or a figure.
type target struct {
	words string
	bound float64
	holds func(float64) bool
}

// noTarget is for a figure that is only reported.
var noTarget target

func atMost(bound float64) target {
	return target{"at most", bound, func(v float64) bool { return v <= bound }}
}

func atLeast(bound float64) target {
	return target{"at least", bound, func(v float64) bool { return v >= bound }}
}

func under(bound float64) target {
	return target{"under", bound, func(v float64) bool { return v < bound }}
}

// result is a line of the summary.
type result struct {
	work, atoll, baseline, ratio, target string
	verdict                              string
}

var results []result

// compare reports Atoll's figure as a multiple of the baseline's.
func compare(work string, atoll, baseline figure, t target) {
	reportRatio(work, atoll, baseline, atoll.value/baseline.value, t)
}

func reportRatio(work string, atoll, baseline figure, ratio float64, t target) {
	r := result{work, atoll.String(), baseline.String(), fmt.Sprintf("%.2f×", ratio), "none", "-"}
	if t.holds != nil {
		r.target, r.verdict = fmt.Sprintf("%s %g×", t.words, t.bound), t.verdict(ratio)
	}
	record(r)
}

// limit reports a figure that has no baseline.
func limit(work string, atoll figure, t target) {
	record(result{work, atoll.String(), "-", "-", t.words + " " + figure{t.bound, atoll.format}.String(), t.verdict(atoll.value)})
}

func record(r result) {
	results = append(results, r)
	note("%s: %s, baseline %s, ratio %s, target %s: %s", r.work, r.atoll, r.baseline, r.ratio, r.target, r.verdict)
}

func (t target) verdict(value float64) string {
	if t.holds(value) {
		return "met"
	}
	return "MISSED"
}

// note does not use the benchmark's log, which go test cuts to ten lines.
func note(format string, args ...any) { fmt.Printf("  "+format+"\n", args...) }

func printSummary() {
	if len(results) == 0 {
		return
	}
	fmt.Printf("\n%d CPUs, %s%s\n", runtime.NumCPU(), runtime.Version(), sized("", "; small sizes, for which the targets are not meant"))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Work\tAtoll\tBaseline\tRatio\tTarget\t")
	for _, r := range results {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.work, r.atoll, r.baseline, r.ratio, r.target, r.verdict)
	}
	_ = table.Flush()
}
