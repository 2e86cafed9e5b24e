package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
)

func TestMaintenanceConfigOfTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/maintenance.md")
	if err != nil {
		t.Fatal(err)
	}
	file := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(string(manual))[1]
	want := fsm.Procedure{
		Before: []fsm.Check{{Run: "ceph health | grep -q HEALTH_OK", Timeout: 10 * time.Minute}, {Run: "ceph osd set noout", Timeout: 10 * time.Minute}},
		After:  []fsm.Check{{Run: "ceph osd unset noout", Timeout: 10 * time.Minute}, {HTTP: "https://{node}:9283/healthz", Timeout: 20 * time.Minute}},
		Settle: 5 * time.Minute, DrainTimeout: 2 * time.Hour, ReturnTimeout: 30 * time.Minute,
	}
	for _, saved := range []string{file, "\uFEFF" + strings.ReplaceAll(file, "\n", "\r\n"), strings.ReplaceAll(file, `"`, "")} {
		groups, err := ParseMaintenance("m.yaml", []byte(saved))
		if err != nil || len(groups) != 2 || groups[0].Name != DefaultGroup || groups[0].Slots != 1 {
			t.Fatalf("got %+v, %v", groups, err)
		}
		if g := groups[1]; !reflect.DeepEqual(g.Procedure, want) || g.Window.String() != "sat,sun 02:00-05:00 Europe/Berlin" {
			t.Errorf("got %+v in %s", g, g.Window)
		}
	}
}

func TestMaintenanceErrors(t *testing.T) {
	for line, want := range map[string]string{
		"setle: 5m":                            `did you mean "settle"?`,
		"settle: 300":                          `such as "90s"`,
		"settle: -1s":                          "at least 0s",
		"slots: 0":                             "at least one slot",
		"return_timeout: 0s":                   "at least 1s",
		"window: {days: [sat, sunny]}":         `unknown day "sunny"`,
		"window: {days: []}":                   "at least one day",
		"window: {from: 02:00}":                `"to" is required`,
		"window: {from: 2am, to: 05:00}":       "a time of day",
		"window: {from: 05:00, to: 05:00}":     "differ from",
		"window: {zone: Berlin}":               "a time zone",
		"window: {zone: Local}":                "a time zone",
		"window: [sat]":                        "not a list",
		"before: [{timeout: 1m}]":              `either "run" or "http"`,
		"before: [{run: a, http: 'http://b'}]": `either "run" or "http"`,
		"after: [{http: '{node}/healthz'}]":    "expected a URL",
		"after: [reboot]":                      "key: value",
	} {
		_, err := ParseMaintenance("m.yaml", []byte("groups:\n- name: a\n  "+line))
		if err == nil || !strings.HasPrefix(err.Error(), "m.yaml:3: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one error on line 3 with %q", line, err, want)
		}
	}
	if _, err := ParseMaintenance("m.yaml", []byte("groups:\n- name: a\n- name: a")); err == nil || !strings.Contains(err.Error(), "on line 2") {
		t.Errorf("a group defined twice: %v", err)
	}
}

func TestWindow(t *testing.T) {
	const night, early = "{days: [Saturday], from: 22:00, to: 02:00, zone: America/New_York}", "{from: 02:00, to: 04:00, zone: Europe/Berlin}"
	for _, c := range []struct {
		window, at string
		open       bool
	}{
		{night, "2026-01-03T21:59:59-05:00", false},
		{night, "2026-01-03T22:00:00-05:00", true},
		{night, "2026-01-04T06:59:59Z", true},
		{night, "2026-01-04T07:00:00Z", false},
		{night, "2026-01-03T01:00:00-05:00", false}, // Friday's night
		{night, "2026-01-04T23:00:00-05:00", false},
		{early, "2026-03-29T00:59:00Z", false}, // the clocks then jump from 02:00 to 03:00
		{early, "2026-03-29T01:00:00Z", true},
		{early, "2026-03-29T02:00:00Z", false},
		{"{days: [sun]}", "2026-01-04T23:59:59Z", true},
		{"{days: [sun]}", "2026-01-05T00:00:00Z", false},
	} {
		groups, err := ParseMaintenance("m.yaml", []byte("groups: [{name: default, window: "+c.window+"}]"))
		at, badTime := time.Parse(time.RFC3339, c.at)
		if err != nil || badTime != nil {
			t.Fatal(err, badTime)
		}
		if groups[0].Window.Open(at) != c.open {
			t.Errorf("%s at %s: want open to be %t", c.window, c.at, c.open)
		}
	}
}
