# Tools are installed on first use into .tools/, which is first on PATH for everything here.
TOOLS := $(CURDIR)/.tools/bin
export PATH := $(TOOLS):$(PATH)

.PHONY: build test lint cross bench peers clean
.NOTPARALLEL:

build:
	CGO_ENABLED=0 go build -o bin/sluice ./cmd/sluice

test: lint cross build peers
	scripts/tools.sh nc node
	go test -race ./...
	go test -C bench -race -count=1 ./...

lint:
	scripts/tools.sh lint
	"$(TOOLS)/golangci-lint" run ./...
	cd bench && "$(TOOLS)/golangci-lint" run ./...

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build ./...

# For example: make bench ARGS='-rows live -rounds 1'. ARGS=-help lists the flags.
bench: build peers
	scripts/tools.sh rabbitmq
	CGO_ENABLED=0 go build -C bench -o "$(TOOLS)/" .
	"$(TOOLS)/bench" $(value ARGS)

peers:
	scripts/tools.sh redis
	CGO_ENABLED=0 go build -C bench -o "$(TOOLS)/" github.com/nats-io/nats-server/v2

clean:
	rm -rf bin .tools
