package terraform

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	tfjson "github.com/hashicorp/terraform-json"
)

func TestAttributes(t *testing.T) {
	masked := func(path string) []attribute { return []attribute{{Path: path, Sensitive: true}} }
	long := strings.Repeat("x", 2000)
	for name, c := range map[string]struct {
		change    string
		namesOnly bool
		want      []attribute
	}{
		"only what changes": {
			change: `"before": {"a": 1, "b": [{"c d": "x"}], "id": "i"}, "after": {"a": 1, "b": [{"c d": "<y>"}]}, "after_unknown": {"id": true}, "replace_paths": [["b", 0]]`,
			want:   []attribute{{Path: `b[0]["c d"]`, Before: `"x"`, After: `"<y>"`, ForcesReplacement: true}, {Path: "id", Before: `"i"`, Unknown: true}},
		},
		"marked before":       {change: `"before": {"a": {"b": [1]}}, "after": {"a": {"b": [2]}}, "before_sensitive": {"a": {"b": [true]}}`, want: masked("a.b[0]")},
		"marked after":        {change: `"before": {"a": {"key": 1}}, "after": {"a": {"key": 2}}, "after_sensitive": {"a": true}`, want: masked("a")},
		"only the mark":       {change: `"before": {"a": 1}, "after": {"a": 1}, "before_sensitive": {"a": true}`, want: masked("a")},
		"unset":               {change: `"after": {"a": null}, "after_sensitive": {"a": true}`},
		"another type":        {change: `"before": {"a": {"b": 1}}, "after": {"a": [2]}, "before_sensitive": {"a": {"b": true}}`, want: masked("a")},
		"unknown as a whole":  {change: `"before": {"a": {"b": 1}}, "after": {}, "after_unknown": {"a": true}, "before_sensitive": {"a": {"b": true}}`, want: []attribute{{Path: "a", Sensitive: true, Unknown: true}}},
		"copied without mark": {change: `"after": {"a": "s3cret", "m": {"s3cret": 1}, "url": "db://s3cret@h"}, "after_sensitive": {"a": true}`, want: append(append(masked("a"), masked("m")...), masked("url")...)},
		"copies of other kinds": {
			change: `"after": {"a": {"pin": 482913, "s3cret-key": "x&y\"z"}, "json": "[\"x\\u0026y\\\"z\"]", "m": {"s3cret-key": 1}, "n": 482913}, "after_sensitive": {"a": true}`,
			want:   slices.Concat(masked("a"), masked("json"), masked("m"), masked("n")),
		},
		"one more mark": {change: `"before": {"a": 1, "b": 2}, "after": {"a": 1, "b": 2}, "before_sensitive": {"a": true}, "after_sensitive": {"a": true, "b": true}`, want: masked("b")},
		"names only":    {change: `"after": {"tags": {"key": "value"}}`, namesOnly: true, want: []attribute{{Path: "tags"}}},
		"long": {
			change: `"before": {"a": "` + long + `1"}, "after": {"a": "` + long + `2` + long + `"}`,
			want:   []attribute{{Path: "a", Before: "…" + long[:100] + `1"`, After: "…" + long[:100] + "2" + long[:396] + "…"}},
		},
	} {
		var change tfjson.Change
		in := json.NewDecoder(strings.NewReader("{" + c.change + "}"))
		in.UseNumber()
		if err := in.Decode(&change); err != nil {
			t.Fatal(name, err)
		}
		got, _ := listAttributes(&change, "", c.namesOnly)
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestDetailsAreBoundedAndKeepWhatIsDestroyed(t *testing.T) {
	r := Run{Scratch: t.TempDir()}
	rep := &report{path: filepath.Join(r.Scratch, "call"), HasValues: true}
	const creations = 20000
	text := strings.Repeat("x", maxValue)
	lines := strings.Repeat(fmt.Sprintf(`{"address": %q, "action": "create", "attributes": [{"path": "a", "after": %[1]q}]}`, text), creations)
	if err := os.WriteFile(rep.path+".details", []byte(lines+`{"address": "last", "action": "delete"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := r.joinDetails([]*report{rep}); err != nil {
		t.Fatal(err)
	}
	var got struct {
		Items   []detail
		Omitted int
	}
	data, _ := os.ReadFile(filepath.Join(r.Scratch, DetailsFile))
	if err := json.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	if len(data) > MaxDetails || got.Omitted == 0 || len(got.Items)+got.Omitted != creations+1 || got.Items[0].Address != "last" {
		t.Errorf("%d bytes have %d changes and omit %d, and the first is to %s", len(data), len(got.Items), got.Omitted, got.Items[0].Action)
	}
}
