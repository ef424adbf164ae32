# Servers for test-matrix: paths of redis-server or valkey-server binaries.
ATOMGATE_TEST_SERVERS ?=
FAULT_OPS ?= 1000000
MIXES ?= 24
SOAK_VISITS ?= 100
FUZZ_TIME ?= 1m
BENCH_FLAGS ?=
# A commit, or a binary, that bench runs beside the sidecar.
RELEASE ?=
# The server binary for bench, if not redis-server.
SERVER ?=

# The compiler takes minutes over go-redis, so every target builds in one of two ways: as a release does, or with -race.
AS_RELEASED = CGO_ENABLED=0
# -vet=off leaves vet's checks to .ci/run. A program built with -race would sleep for a second as it exits.
GO_TEST = ATOMGATE_TEST_REQUIRE=1 GORACE=atexit_sleep_ms=0 go test -trimpath -vet=off -count=1
# Tests mostly wait for servers and timeouts, so more of them run at once than a small machine has cores.
AT_ONCE ?= -p 4 -parallel 8
# The suites that test-quick leaves out. They wait out long faults, or run other programs and releases.
SLOW = apps|clients|compat|deploy|differential|faults|isolation|names|operations

.PHONY: build test test-race test-models test-quick test-compat test-apps test-matrix test-faults fuzz bench dist redis

build:
	$(AS_RELEASED) go build -trimpath -o bin/ ./cmd/atomgate

test: redis build
	$(MAKE) --no-print-directory -j 2 test-race test-models

# The suites are named first so that the short unit tests fill the cores at the end.
test-race:
	ATOMGATE_TEST_BINARY="$(CURDIR)/bin/atomgate" $(GO_TEST) -race $(AT_ONCE) -timeout 12m -skip '^TestModel' ./tests/... ./...

# A model has one caller, so the race detector would only triple its time. Buffers are poisoned all the same.
test-models:
	$(AS_RELEASED) $(GO_TEST) $(AT_ONCE) -run '^TestModel' ./tests/commands

test-quick: redis
	$(AS_RELEASED) $(GO_TEST) $(AT_ONCE) -skip '^TestModel' $$(go list ./tests/... ./... | grep -Ev '/tests/($(SLOW))$$')

test-compat: redis
	$(AS_RELEASED) $(GO_TEST) ./tests/compat

# ATOMGATE_TEST_PYTHON names a Python that has redis-py 7. What is not installed is skipped, with its name.
test-apps: redis
	ATOMGATE_TEST_APPS=1 $(AS_RELEASED) $(GO_TEST) -timeout 20m -v ./tests/apps

test-matrix:
	@test -n "$(ATOMGATE_TEST_SERVERS)" || { echo "set ATOMGATE_TEST_SERVERS to the paths of the servers to test" >&2; exit 2; }
	@set -e; for server in $(ATOMGATE_TEST_SERVERS); do \
		"$$server" --version; \
		ATOMGATE_TEST_SERVER="$$server" $(AS_RELEASED) $(GO_TEST) $(AT_ONCE) ./tests/...; \
	done

# The sidecars have the race detector and poisoned buffers. The clients do not, which leaves the cores to the sidecars.
# The soak's clients come faster than one core can serve them under that detector, so the long one runs without it.
test-faults: redis
	ATOMGATE_FAULT_OPS=$(FAULT_OPS) ATOMGATE_TEST_RACE=1 $(AS_RELEASED) $(GO_TEST) -timeout 60m -v ./tests/faults
	ATOMGATE_MIXES=$(MIXES) ATOMGATE_TEST_RACE=1 $(AS_RELEASED) $(GO_TEST) -timeout 60m -v ./tests/differential
	ATOMGATE_SOAK_VISITS=10 ATOMGATE_TEST_RACE=1 $(AS_RELEASED) $(GO_TEST) -v -run Soak ./tests/isolation
	ATOMGATE_SOAK_VISITS=$(SOAK_VISITS) $(AS_RELEASED) $(GO_TEST) -timeout 60m -v -run Soak ./tests/isolation

# go test fuzzes one target at a time.
fuzz: redis
	@set -e; for target in $$(grep -r -o --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sed 's/func //'); do \
		echo "$$target"; \
		ATOMGATE_TEST_REQUIRE=1 go test -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime $(FUZZ_TIME) "$${target%/*}"; \
	done

bench: redis build
	$(AS_RELEASED) go run -trimpath ./cmd/atomgate-bench --sidecar bin/atomgate $(if $(RELEASE),--release "$(RELEASE)") $(if $(SERVER),--server "$(SERVER)") $(BENCH_FLAGS)

dist:
	bash deploy/dist.sh

redis:
	@command -v redis-server >/dev/null && command -v redis-cli >/dev/null || bash .ci/install-redis
