version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    exhaustive:
      # Only where a comment asks for it.
      check: [mapliteral]
      explicit-exhaustive: true
    depguard:
      # Imports run one way, as docs/architecture.md shows.
      rules:
        gate-knows-no-transport:
          files: ["**/internal/gate/**", "**/internal/capacity/**", "**/internal/stream/**"]
          deny:
            - { pkg: google.golang.org/grpc, desc: fronts know transports }
            - { pkg: connectrpc.com, desc: fronts know transports }
            - { pkg: github.com/stipend/stipend/server, desc: imports run from server downwards }
        only-instance-wires:
          files: ["**/internal/settings/**", "**/internal/conversations/**", "**/internal/agent/**", "**/internal/console/**", "**/internal/compat/**"]
          deny:
            - { pkg: github.com/stipend/stipend/server, desc: only instance builds a server }
        only-fronts-know-the-gate:
          files: ["**/internal/conversations/**", "**/internal/agent/**", "**/internal/reasoning/**", "**/assistants/**"]
          deny:
            - { pkg: github.com/stipend/stipend/internal/gate, desc: imports run from server downwards }
        route-knows-only-llm:
          files: ["**/internal/route/**"]
          deny:
            - { pkg: github.com/stipend/stipend/budget, desc: route knows no budgets }
            - { pkg: github.com/stipend/stipend/internal/postgres, desc: route knows no SQL }
        metrics-stand-alone:
          files: ["**/internal/metrics/**"]
          deny:
            - { pkg: github.com/stipend/stipend, desc: metrics take plain values }
        grpc-stays-at-the-edge:
          files: ["**/assistants/**", "**/budget/**", "**/figures/**", "**/internal/llm/**", "**/internal/route/**", "**/internal/auth/**", "**/internal/people/**", "**/internal/plans/**", "**/internal/credit/**", "**/internal/postgres/**"]
          deny:
            - { pkg: google.golang.org/grpc, desc: only cmd and server know gRPC }
            - { pkg: github.com/stipend/stipend/gen, desc: the path of a question does not know the API's messages }
            - { pkg: github.com/stipend/stipend/server, desc: imports run from server downwards }
        budget-is-below-assistants:
          files: ["**/budget/**", "**/figures/**", "**/internal/plans/**", "**/internal/credit/**"]
          deny:
            - { pkg: github.com/stipend/stipend/assistants, desc: imports run from assistants downwards }
        figures-is-below-budget:
          files: ["**/figures/**"]
          deny:
            - { pkg: github.com/stipend/stipend/budget, desc: imports run from budget downwards }
        llm-stands-alone:
          files: ["**/internal/llm/**"]
          deny:
            - { pkg: github.com/stipend/stipend/budget, desc: llm knows no budgets }
            - { pkg: github.com/stipend/stipend/internal/postgres, desc: llm knows no SQL }
            - { pkg: github.com/jackc/pgx, desc: llm knows no SQL }
  exclusions:
    generated: strict
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/stipend/stipend]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
