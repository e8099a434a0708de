.DEFAULT_GOAL := help
.PHONY: help build dist generate prices drift lint test test-clients check soak bench release

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/stipend
	go build -o bin/stipend ./cmd/stipend

dist: ## Build an archive for each of PLATFORMS into dist/, with checksums
	deploy/dist.sh '$(VERSION)' $(PLATFORMS)

generate: bin/buf bin/protoc-gen-go bin/protoc-gen-go-grpc bin/sqlc ## Generate Go from the proto and SQL files
	bin/buf generate
	bin/sqlc generate

prices: ## Generate the table of prices from the newest @pydantic/genai-prices
	npm install --prefix tools --save-dev --save-exact --ignore-scripts --no-audit --no-fund @pydantic/genai-prices@latest
	version=$$(npm view @pydantic/genai-prices version) && \
	node tools/prices.mjs "$$version" "$$(npm view @pydantic/genai-prices time | grep -F "'$$version'" | cut -d\' -f4)" >internal/prices/table.new
	mv internal/prices/table.new internal/prices/table.json

drift: generate ## Fail if the generated code or go.mod is not as committed
	go mod tidy -diff
	@test -z "$$(git status --porcelain gen internal/postgres/queries | tee /dev/stderr)"

lint: bin/apidiff bin/buf bin/golangci-lint tools/node_modules clients/typescript/dist test/clients/node_modules test/clients/.venv ## Type-check and lint the source, and check that the API and the Go names are compatible with every release
	go vet -tags clients ./...
	bin/golangci-lint run --build-tags clients
	bin/buf lint
	bin/buf breaking --against test/released/api.binpb
	tools/apidiff.sh assistants budget figures server
	bin/buf format --diff --exit-code
	tools/node_modules/.bin/tsc -p jsconfig.json
	tools/node_modules/.bin/oxlint --deny-warnings
	test/clients/.venv/bin/ruff check --no-cache test/clients

test: ## Run the tests with the race detector
	go test -race -timeout 30m ./...

test-clients: clients/typescript/dist ## Test the Kotlin and TypeScript libraries, and signing in with Keycloak; needs Node, Chromium, Java and Maven
	STIPEND_TEST_NO_SKIP=1 go test -tags clients -count 1 -p 1 -timeout 30m ./test/sdk ./test/idp

check: drift lint test test-clients ## All that CI checks

soak: ## Ask 70,000 questions plainly, under a cap, in chaos, and on plans through midnight; then beside people who flood, and through outages
	go run ./test/soak
	go run ./test/soak -cap
	go run ./test/soak -chaos
	go run ./test/soak -chaos -hold
	go run ./test/soak -plans
	go run ./test/soak -plans -month-ends
	go run ./test/soak -noisy
	go run ./test/soak -outage

bench: ## Measure what Stipend adds to a question; with PORTKEY, GOMODEL or BASELINE, beside those; with ONLY, just those parts
	go run ./test/bench $(if $(PORTKEY),-portkey $(PORTKEY)) $(if $(GOMODEL),-gomodel $(GOMODEL)) $(if $(BASELINE),-baseline $(BASELINE)) $(if $(ONLY),-only $(ONLY))

release: bin/buf ## Record this commit, its API and a database as release NAME, for all later ones to be checked against
	test -n '$(NAME)' && test ! -e 'test/released/$(NAME).sql'
	@test -z "$$(git status --porcelain | tee /dev/stderr)" || { echo 'A release is a commit: commit these changes first.' >&2; exit 1; }
	go test ./test/api -run TestWhatAnyReleaseStored -release '$(NAME)'
	bin/buf build --exclude-source-info -o test/released/api.binpb
	echo '$(NAME)' "$$(git rev-parse HEAD)" >>test/released/commits

# Building it is its type check.
clients/typescript/dist: clients/typescript/node_modules $(shell find proto clients/proto -name '*.proto') $(wildcard clients/typescript/src/*.ts)
	npm run --silent --prefix clients/typescript build
	@touch $@

%/node_modules: %/package-lock.json
	npm ci --prefix $* --ignore-scripts --no-audit --no-fund
	@touch $@

%/.venv: %/requirements.txt
	python3 -m venv --clear $@
	$@/bin/pip install --quiet -r $<

# The tools are pinned in tools/go.mod, so that the service's go.mod stays small.
bin/%: tools/go.mod
	cd tools && CGO_ENABLED=0 go build -o ../$@ $$(go list tool | grep '/$*$$')
