# tests/tools.sh puts the pinned tools in .tools/bin. PATH is set per command
# because the make of macOS ignores an exported PATH when it looks one up.
WITH_TOOLS := PATH="$(CURDIR)/.tools/bin:$$PATH"

# The linter runs vet, so the tests need not do it again.
TEST := $(WITH_TOOLS) go test -vet=off

.PHONY: build dist reference manifests lint demo bench
.PHONY: test test-more test-unit test-e2e test-upgrade test-ui test-deploy test-tools cold-plans chaos soak fuzz

build:
	go build -o .build/atoll ./cmd/atoll

dist:
	deploy/dist.sh

reference:
	go test ./internal/cli -run TestReferenceIsCurrent -update

manifests:
	$(TEST) -count=1 ./tests/deploy -run TestChartManifestsAreCurrent -update-manifests

lint:
	tests/tools.sh golangci-lint
	go build ./...
	$(WITH_TOOLS) golangci-lint run ./...

# One after the other, also under -j: each can fill a small machine.
test: test-unit
	$(MAKE) test-e2e SHORT=1
	$(MAKE) test-ui
	$(MAKE) chaos DURATION=30s SEED=1

# What make test leaves out, except the suites that need hours or root on Debian.
test-more:
	$(MAKE) test-e2e LONG=1
	$(MAKE) test-upgrade
	$(MAKE) test-unit RACE=.
	ATOLL_TEST_RACE=1 $(MAKE) chaos DURATION=30s SEED=2

# The race detector multiplies the time to build and to run, so by default it is
# for the packages whose tests have goroutines share state. RACE=. takes all.
RACE ?= /(store|store/.*|transport|disk|logs|workqueue|proc)$$
UNITS = go list -e ./... | grep -Ev '/tests/(e2e|ui|chaos|bench)(/|$$)'
test-unit: test-tools
	$(TEST) -race $$($(UNITS) | grep -E '$(RACE)')
	rest=$$($(UNITS) | grep -Ev '$(RACE)'); [ -z "$$rest" ] || $(TEST) $$rest

# SHORT=1 leaves out the tests that call long(t), and LONG=1 runs only those.
LONG_TESTS = awk -F '[ (]' '/^func /{name=$$2} /^\t+long\(t\)/{printf "|^%s$$", name}' tests/e2e/*_test.go | cut -c2-
test-e2e: test-tools
	$(TEST) -count=1 -parallel 4 -timeout 30m $(if $(filter 1,$(SHORT)),-short) $(if $(filter 1,$(LONG)),-run "$$($(LONG_TESTS))") ./tests/e2e

# From the released build, which it makes from git's history, to this one.
test-upgrade: test-tools
	$(TEST) -count=1 -parallel 4 -timeout 30m -v ./tests/chaos -run TestUpgradesLoseNothing

# Needs chromium on the PATH, or ATOLL_TEST_BROWSER. SHOTS=DIR also saves a picture of every page.
test-ui: test-tools
	$(TEST) -count=1 ./tests/ui $(if $(SHOTS),-shots $(abspath $(SHOTS)))

test-tools:
	tests/tools.sh gitea tofu terraform terragrunt conftest git-lfs promtool helm providers github-api

# The chart, the units, the packages and the image against the real things: docs/testing.md.
test-deploy: test-tools
	tests/tools.sh kubectl kube-apiserver kube-controller-manager kube-etcd
	$(TEST) -count=1 -timeout 0 -v ./tests/deploy -slow

# The provider cache under 30 cold plans at once, with each of terraform and tofu.
cold-plans: test-tools
	$(TEST) -count=1 -parallel 1 -v ./tests/e2e -run TestColdParallelPlans -cold-plans 30

# Faults under load, on three and on five nodes at once. Seed 0 is a new one.
DURATION ?= 30m
SEED ?= 0
chaos: test-tools
	$(TEST) -count=1 -parallel 4 -timeout 0 -v ./tests/chaos -skip TestUpgradesLoseNothing -duration $(DURATION) -seed $(SEED)

# Shows that disk and memory stop growing, and that a busy hour keeps to GitHub's limits.
# That hour must be long enough for two idle cores to do its 1,000 plans.
EVENTS ?= 120000
soak: test-tools
	$(TEST) -count=1 -timeout 0 -v ./tests/soak -events $(EVENTS) -minute 4s

# Atoll against its baselines: docs/performance.md. SMALL=1 only shows that they work.
BENCH ?= .
ROUNDS ?= 0
bench:
	$(TEST) -run '^$$' -bench '$(value BENCH)' -benchtime 1x -timeout 0 ./tests/bench -rounds $(ROUNDS) $(if $(filter 1,$(SMALL)),-small)

# A count, since Go 1.26 can mistake the end of a duration for a failure.
FUZZTIME ?= 5000x
fuzz:
	set -e; for pkg in $$(go list ./... | grep -v /tests/); do \
		for target in $$(go test -list '^Fuzz' $$pkg | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $$pkg; \
		done; \
	done

# make demo STAY=1 leaves the cluster running.
demo:
	tests/tools.sh gitea tofu providers
	$(WITH_TOOLS) go run ./tests/demo $(if $(filter 1,$(STAY)),-stay)
