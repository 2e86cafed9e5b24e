package config

import (
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestAllowlist(t *testing.T) {
	for _, tc := range []struct {
		rules, repo string
		want        bool
	}{
		{"*", "a.test/ops/infra", true},
		{"A.test/OPS/infra", "a.test/ops/Infra", true},
		{"a.test/ops/infra", "a.test/ops/infra2", false},
		{"a.test/ops/infra", "aXtest/ops/infra", false},
		{"a.test/ops/*", "a.test/ops/group/infra", true},
		{"a.test/ops/*-infra", "a.test/ops/db-infra", true},
		{"a.test/ops/*-infra", "a.test/other/db-infra", false},
		{"a.test/ops/*-infra", "b.test/ops/db-infra", false},
		{"a.test/*/tf-*", "a.test/ops/tf-db", true},
		{" b.test/* , a.test/* ,", "a.test/ops/infra", true},
		{"! a.test/ops/vault, a.test/*", "a.test/ops/vault", false},
		{"a.test/*", "a.test:3000/ops/infra", true},
		{"a.test:3000/*", "a.test:3000/ops/infra", true},
		{"a.test:3000/*", "a.test:4000/ops/infra", false},
		{"a.test:3000/*,!a.test/ops/vault", "a.test:3000/ops/vault", false},
		{"[::1]/*", "[::1]:3000/ops/infra", true},
	} {
		list, err := ParseAllowlist(tc.rules)
		if err != nil {
			t.Fatal(err)
		}
		host, name, _ := strings.Cut(tc.repo, "/")
		if got := list.Allows(fsm.Repo{Host: host, Name: name}); got != tc.want {
			t.Errorf("%q allows %s = %v, want %v", tc.rules, tc.repo, got, tc.want)
		}
	}
}

func TestBadAllowlists(t *testing.T) {
	for _, rules := range []string{"", " , ", "!a.test/*", "*,!", "https://a.test/*", "\xff"} {
		if _, err := ParseAllowlist(rules); err == nil {
			t.Errorf("ParseAllowlist(%q) succeeded", rules)
		}
	}
}

func TestRulesThatCanMatchNothing(t *testing.T) {
	for rule, want := range map[string]bool{
		"*": false, "*/infra": false, "A.test/*": false, "a.*": false, "a.test/ops/infra": false, "b.test/ops/*": false,
		"b.test:3000/ops/infra": false, "! a.test/ops/vault": false,
		"ops/*": true, "ops/infra": true, "ops*": true, "!ops/vault": true, "a.test": true, "a.test/ops": true, "a.test/ops/": true,
		"c.test/*": true, "b.test:4000/*": true,
	} {
		list, err := ParseAllowlist("*," + rule)
		if err != nil {
			t.Fatal(err)
		}
		if got := list.Unmatchable([]string{"a.test", "b.test:3000"}); (len(got) > 0) != want {
			t.Errorf("%q: got %q, want it listed: %t", rule, got, want)
		}
	}
}
