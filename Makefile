VERSION = $(shell sed -n 's/^const release = "\(.*\)"/\1/p' cmd/auditlake/root.go)
PLATFORM = $(shell go env GOOS)-$(shell go env GOARCH)
ARCHIVE = auditlake-$(VERSION)-$(PLATFORM)
FUZZTIME ?= 20s

.PHONY: build test race integration lint fuzz lambda dist bench clean

build: ## dist/auditlake
	go build -ldflags '-s -w' -o dist/auditlake ./cmd/auditlake

test:
	go test ./...

race: ## the same tests, with fewer rounds of those that repeat themselves
	go test -race -short ./...

INTEGRATION = $(shell grep -rl --include='*_test.go' '^//go:build integration' . | sort -r)

integration: ## needs the programs that .ci/run installs
	go test -tags integration -count=1 -timeout 15m -run "^($$(grep -ho '^func Test\w*' $(INTEGRATION) | cut -c6- | paste -sd'|' -))$$" \
		$$(dirname $(INTEGRATION) | uniq)

lint:
	golangci-lint run ./...

fuzz: ## each fuzz test in turn, for FUZZTIME
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")" || exit 1; \
	done

lambda: ## dist/query.zip, dist/ingest.zip and dist/maintain.zip
	scripts/lambda.sh dist

dist: ## an archive for this platform, and its checksum
	rm -rf dist/$(ARCHIVE) && mkdir -p dist/$(ARCHIVE)
	go build -trimpath -ldflags '-s -w' -o dist/$(ARCHIVE)/auditlake ./cmd/auditlake
	cp -R README.md CHANGELOG.md LICENSE docs examples dist/$(ARCHIVE)/
	cd dist && tar -czf $(ARCHIVE).tar.gz $(ARCHIVE) && rm -r $(ARCHIVE) && shasum -a 256 $(ARCHIVE).tar.gz >SHA256SUMS

bench: build lambda ## needs Linux, aws-lambda-rie and the peers of docs/performance.md; BENCH='-only warm,cold' passes flags
	go run ./bench $(BENCH)
	$(if $(findstring -only,$(BENCH)),,go test -tags integration -run '^$$' -bench MonthlyRequests -benchtime 1x ./functions)

clean:
	rm -rf dist
