# Servers for test-matrix: paths of redis-server or valkey-server binaries.
ATOMGATE_TEST_SERVERS ?=
FAULT_OPS ?= 1000000
MIXES ?= 24
FUZZ_TIME ?= 1m
BENCH_FLAGS ?=
# A commit, or a binary, that bench runs beside the sidecar.
RELEASE ?=
# The server binary for bench, if not redis-server.
SERVER ?=

.PHONY: build test test-compat test-apps test-matrix test-faults fuzz bench dist redis

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/atomgate

test: redis
	ATOMGATE_TEST_REQUIRE=1 go test -race -count=1 -timeout 12m ./...

test-compat: redis
	ATOMGATE_TEST_REQUIRE=1 go test -count=1 ./tests/compat

# ATOMGATE_TEST_PYTHON names a Python that has redis-py 7. What is not installed is skipped, with its name.
test-apps: redis
	ATOMGATE_TEST_APPS=1 ATOMGATE_TEST_REQUIRE=1 go test -count=1 -timeout 20m -v ./tests/apps

test-matrix:
	@test -n "$(ATOMGATE_TEST_SERVERS)" || { echo "set ATOMGATE_TEST_SERVERS to the paths of the servers to test" >&2; exit 2; }
	@set -e; for server in $(ATOMGATE_TEST_SERVERS); do \
		"$$server" --version; \
		ATOMGATE_TEST_SERVER="$$server" ATOMGATE_TEST_REQUIRE=1 go test -count=1 ./tests/...; \
	done

test-faults: redis
	ATOMGATE_FAULT_OPS=$(FAULT_OPS) ATOMGATE_TEST_REQUIRE=1 go test -count=1 -timeout 60m -v ./tests/faults
	ATOMGATE_MIXES=$(MIXES) ATOMGATE_TEST_REQUIRE=1 go test -count=1 -timeout 60m -v ./tests/differential

# go test fuzzes one target at a time.
fuzz: redis
	@set -e; for target in $$(grep -r -o --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sed 's/func //'); do \
		echo "$$target"; \
		ATOMGATE_TEST_REQUIRE=1 go test -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime $(FUZZ_TIME) "$${target%/*}"; \
	done

bench: redis build
	go run ./cmd/atomgate-bench --sidecar bin/atomgate $(if $(RELEASE),--release "$(RELEASE)") $(if $(SERVER),--server "$(SERVER)") $(BENCH_FLAGS)

dist:
	bash deploy/dist.sh

redis:
	@command -v redis-server >/dev/null && command -v redis-cli >/dev/null || bash .ci/install-redis
