package ui

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/atoll/atoll/tests/harness"
)

var shots = flag.String("shots", "", "save a picture of every page in this directory")

// browser is one tab of a headless Chromium. Any script error, console message
// or breach of the content security policy in it fails the test.
type browser struct{ ctx context.Context }

func startBrowser(t *testing.T) browser {
	named := os.Getenv("ATOLL_TEST_BROWSER")
	path, err := exec.LookPath(cmp.Or(named, "chromium"))
	if err != nil && named == "" {
		t.Skip("install chromium, or name a Chrome in ATOLL_TEST_BROWSER")
	}
	must(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, endBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, endTab := chromedp.NewContext(allocator)
	var listeners sync.WaitGroup
	t.Cleanup(func() { endTab(); endBrowser(); listeners.Wait() })
	must(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))

	console, exceptions, entries := chromedp.Events(ctx, runtime.ConsoleAPICalled), chromedp.Events(ctx, runtime.ExceptionThrown), chromedp.Events(ctx, cdplog.EntryAdded)
	listeners.Go(func() {
		for call, err := range console {
			if err == nil {
				t.Errorf("a script called console.%s", call.Type)
			}
		}
	})
	listeners.Go(func() {
		for thrown, err := range exceptions {
			if err == nil {
				t.Errorf("a script threw: %s %+v", thrown.ExceptionDetails.Text, thrown.ExceptionDetails.Exception)
			}
		}
	})
	listeners.Go(func() {
		for added, err := range entries {
			if err != nil {
				return
			}
			// Calls are meant to fail here, but not the pages' own files.
			if e := added.Entry; e.Level == "error" && (e.Source != "network" || strings.Contains(e.URL, "/ui/")) {
				t.Errorf("the browser reports: %s %s", e.Text, e.URL)
			}
		}
	})
	return browser{ctx}
}

// newTab opens a tab that shares the browser's cookies and connections.
func (b browser) newTab(t *testing.T, url string) browser {
	t.Helper()
	ctx, endTab := chromedp.NewContext(b.ctx)
	t.Cleanup(endTab)
	must(t, chromedp.Do(ctx, chromedp.Navigate(url)))
	return browser{ctx}
}

func run[V any](t *testing.T, b browser, action chromedp.Action[V]) V {
	t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	must(t, err)
	return value
}

func (b browser) open(t *testing.T, url string) { t.Helper(); run(t, b, chromedp.Navigate(url)) }

func (b browser) click(t *testing.T, selector string) {
	t.Helper()
	run(t, b, chromedp.Click(chromedp.CSS(selector)))
}

// press types into whatever has the focus. As with a keyboard, a character comes from its keydown
// event, which a script can cancel. chromedp.KeyEvent would type it regardless.
func (b browser) press(t *testing.T, keys string) {
	t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event)
			must(t, err)
		}
	}
}

func (b browser) fill(t *testing.T, selector, keys string) {
	t.Helper()
	run(t, b, chromedp.Focus(chromedp.CSS(selector)))
	b.expect(t, `document.activeElement.select() ?? true`)
	b.press(t, keys)
}

func (b browser) holds(t *testing.T, script string) bool {
	t.Helper()
	return run(t, b, chromedp.Evaluate[bool]("Boolean("+script+")"))
}

func (b browser) expect(t *testing.T, script string) {
	t.Helper()
	if !b.holds(t, script) {
		t.Errorf("not true: %s\nThe page says:\n%.2000s", script, b.text(t, "body"))
	}
}

func (b browser) await(t *testing.T, script string) {
	t.Helper()
	harness.Eventually(t, script, func() bool { return b.holds(t, script) })
}

func (b browser) text(t *testing.T, selector string) string {
	t.Helper()
	return run(t, b, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ''`, selector)))
}

// see waits until an element holds each text.
func (b browser) see(t *testing.T, selector string, texts ...string) {
	t.Helper()
	var last string
	seen := false
	defer func() {
		if !seen {
			t.Logf("%s says:\n%.3000s", selector, last)
		}
	}()
	for _, text := range texts {
		harness.Eventually(t, selector+" to say "+text, func() bool {
			last = b.text(t, selector)
			return strings.Contains(last, text)
		})
	}
	seen = true
}

// reachable checks that no button lies to the side of the screen, or of its card.
func (b browser) reachable(t *testing.T) {
	t.Helper()
	b.expect(t, `[...document.querySelectorAll('main button')].every((el) =>
		el.getBoundingClientRect().right <= Math.min(innerWidth, el.closest('.card')?.getBoundingClientRect().right ?? Infinity))`)
}

// survey checks that the page fits a phone, and with -shots saves its four looks.
func (b browser) survey(t *testing.T, name string) {
	t.Helper()
	for _, screen := range []struct {
		name  string
		width int64
	}{{"phone", 390}, {"desktop", 1280}} {
		run(t, b, chromedp.EmulateViewport(screen.width, 800))
		b.expect(t, `document.documentElement.scrollWidth <= innerWidth`)
		b.reachable(t)
		if *shots == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			must(t, err)
			must(t, os.MkdirAll(*shots, 0o755))
			must(t, os.WriteFile(filepath.Join(*shots, name+"-"+screen.name+"-"+scheme+".png"), run(t, b, chromedp.FullScreenshot(100)), 0o644))
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
