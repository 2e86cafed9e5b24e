package tfstate

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll/atoll/fsm"
)

func read(t *testing.T, state string) (fsm.StateContent, map[string]Digest) {
	t.Helper()
	seen := map[string]Digest{}
	content, err := Read(iotest.HalfReader(strings.NewReader(state)), func(address string, values Digest) { seen[address] = values })
	if err != nil {
		t.Fatal(err)
	}
	return content, seen
}

func TestAddresses(t *testing.T) {
	const state = `{"outputs": {"id": {"value": 1}}, "resources": [
		{"instances": [{"index_key": "a b", "attributes": {}}, {"index_key": 0}, {"deposed": "00ff"}], "mode": "managed", "module": "module.m[0]", "name": "n", "type": "t"},
		{"mode": "data", "type": "t", "name": "read", "instances": [{}]}
	], "check_results": null, "lineage": "l", "serial": 7}` + "\r\n"
	content, seen := read(t, state)
	if diff := cmp.Diff(fsm.StateContent{Size: int64(len(state)), Serial: 7, Lineage: "l", Resources: 3}, content); diff != "" {
		t.Error(diff)
	}
	want := []string{"module.m[0].t.n (deposed object 00ff)", `module.m[0].t.n["a b"]`, "module.m[0].t.n[0]", "output.id"}
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(seen))); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyAWholeStateIsTaken(t *testing.T) {
	const whole = `{"serial": 1, "lineage": "l", "resources": []}`
	for _, text := range []string{
		"", "null", "[]", "{}", `{"serial": 1}`, `{"lineage": "l"}`, `{"serial": -1, "lineage": "l"}`, `{"serial": {}, "lineage": "l"}`,
		whole[:len(whole)-1], whole + "}", whole + whole, "\uFEFF" + whole, strings.Replace(whole, "[]", `"secret"`, 1),
	} {
		if _, err := Read(strings.NewReader(text), nil); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestLongStringsDifferWhereverTheyDiffer(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	digest := func(value []rune) Digest {
		text, _ := json.Marshal(string(value))
		_, seen := read(t, `{"serial": 1, "outputs": {"o": [`+string(text)+`, "\\"]}, "lineage": "l"}`)
		return seen["output.o"]
	}
	for range 200 {
		value := make([]rune, keptOfString/4+r.IntN(keptOfString))
		for i := range value {
			value[i] = []rune("a\"\\<\n€😀")[r.IntN(7)]
		}
		before := digest(value)
		if digest(value) != before {
			t.Fatal("a value differs from itself")
		}
		if value[r.IntN(len(value))] = 'b'; digest(value) == before {
			t.Fatalf("a change in %d characters is not seen", len(value))
		}
	}
}

type letters struct{}

func (letters) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'a'
	}
	return len(p), nil
}

func encrypted(size int64) io.Reader {
	return io.MultiReader(strings.NewReader(`{"serial": 1, "lineage": "l", "encrypted_data": "`), io.LimitReader(letters{}, size), strings.NewReader(`"}`))
}

func TestLargeStatesTakeNoMemoryAndHaveALimit(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	content, err := Read(encrypted(20<<20), nil)
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; err != nil || !content.Encrypted || taken > 1<<20 {
		t.Errorf("it read %+v in %d bytes: %v", content, taken, err)
	}
	if _, err := io.Copy(io.Discard, &limited{from: letters{}}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("an endless state gives %v", err)
	}
}
