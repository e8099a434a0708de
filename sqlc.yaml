version: "2"
sql:
  - engine: postgresql
    schema: internal/postgres/migrations
    # Each package keeps its SQL beside it; the Go for all of it goes to one place.
    queries:
      - assistants
      - budget
      - figures
      - internal/alerts
      - internal/conversations
      - internal/credit
      - internal/export
      - internal/people
      - internal/plans
      - internal/postgres
      - internal/questions
      - internal/reasoning
      - internal/refused
    gen:
      go:
        package: queries
        out: internal/postgres/queries
        sql_package: pgx/v5
        emit_pointers_for_null_types: true
        omit_unused_structs: true
        omit_sqlc_version: true
        query_parameter_limit: 2
        overrides:
          - { db_type: uuid, go_type: github.com/google/uuid.UUID }
          - { db_type: uuid, nullable: true, go_type: { import: github.com/google/uuid, type: UUID, pointer: true } }
          - { db_type: date, go_type: time.Time }
          - { db_type: timestamptz, go_type: time.Time }
          - { db_type: timestamptz, nullable: true, go_type: { import: time, type: Time, pointer: true } }
