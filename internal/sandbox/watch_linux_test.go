package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
)

func TestWatchKnowsWhatAScriptCouldHaveNoticed(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // as proc.Start does
	files := []string{"app/main.tf", "app/notes.md", "lib/a.txt", "lib/b.txt", "lib/deep/c.txt", "other/main.tf"}
	// Each case has the files whose edits it sees, and then the new files that it sees.
	for script, want := range map[string]string{
		"cat main.tf":                             "app/main.tf |",
		"cat $PWD/../lib/a.txt":                   "lib/a.txt |",
		"cd ../lib; cat deep/../b.txt":            "lib/b.txt |",
		"cat link/c.txt":                          "lib/deep/c.txt |",
		"cat link/../a.txt":                       "lib/a.txt |",
		"cat /proc/self/cwd/notes.md":             "app/notes.md |",
		"exec 7<../lib; cat /dev/fd/7/a.txt":      "lib/a.txt |",
		"test ! -e new.tf":                        "| app/new.tf",
		"test ! -e ../fresh/below/x":              "| fresh",
		"echo ../lib/*":                           "| lib/new.txt",
		"../lib/a.txt 2>/dev/null || true":        "lib/a.txt |",
		"mv ../lib ../moved; cat ../moved/b.txt":  "lib/a.txt lib/b.txt lib/deep/c.txt | lib/new.txt",
		"mkdir made; ln -s ../../other made/link": "|",
		"mkdir made; ln -s ../../other made/link; cat made/link/main.tf": "other/main.tf |",
	} {
		root := tree(t, files...)
		must(t, os.Symlink("../lib/deep", filepath.Join(root, "app/link")))
		box, cmd := NewBox(Policy{"/": Read, "/dev": Write, root: Write}), exec.Command("sh", "-ec", script)
		cmd.Dir = filepath.Join(root, "app")
		var watch *Watch
		if err := box.Do(func() (err error) { watch, err = StartWatch(root); return err }); err != nil {
			box.Close()
			t.Skip(err)
		}
		must(t, box.Do(cmd.Start))
		must(t, cmd.Wait())
		box.Close()
		reads, err := watch.Reads()
		must(t, err)
		var got []string
		for _, name := range files {
			if reads.SeesEdit(name) {
				got = append(got, name)
			}
		}
		got = append(got, "|")
		for _, name := range []string{"app/new.tf", "fresh", "lib/new.txt", "other/new.tf"} {
			if reads.SeesEntry(name) {
				got = append(got, name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: sees %q, want %q", script, got, want)
		}
	}
}

func TestWatchKnowsWhenItHasMadeACallFail(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	dash, err := exec.LookPath("dash") // its handlers do not restart calls
	if err != nil {
		t.Skip(err)
	}
	for _, script := range []string{
		"while test -e file; do : & done",
		"trap : USR1; while kill -USR1 $$; do :; done & while test -e file; do :; done; until kill -KILL $!; do :; done", // that too can be interrupted
	} {
		root := tree(t, "file")
		box, cmd := NewBox(Policy{"/": Read, "/dev": Write}), exec.CommandContext(t.Context(), dash, "-c", script)
		cmd.Dir = root
		var watch *Watch
		if err := box.Do(func() (err error) { watch, err = StartWatch(root); return err }); err != nil {
			box.Close()
			t.Skip(err)
		}
		if watch.Disturbed() {
			t.Error("it is disturbed before anything has run")
		}
		must(t, box.Do(cmd.Start))
		must(t, cmd.Wait())
		must(t, box.Do(func() error { _, err := os.Stat(root); return err }))
		if box.Close(); !watch.Disturbed() {
			t.Errorf("%s: it has missed a file, and the watch does not know", script)
		}
	}
}

func BenchmarkWatchedStat(b *testing.B) {
	root := tree(b, "live/app/main.tf")
	for name, watched := range map[string]bool{"unwatched": false, "watched": true} {
		b.Run(name, func(b *testing.B) {
			box := NewBox(Policy{"/": Read})
			defer box.Close()
			must(b, box.Do(func() (err error) {
				if watched {
					_, err = StartWatch(root)
				}
				for b.Loop() && err == nil {
					_, err = os.Stat(root + "/live/app/main.tf")
				}
				return err
			}))
		})
	}
}
