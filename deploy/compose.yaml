# docs/operations.md says how to start this. The ports are open to this machine
# only: put a proxy with TLS in front of them.
name: stipend

services:
  stipend:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    env_file: stipend.env
    environment:
      DATABASE_URL: postgres://stipend:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/stipend?sslmode=disable
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9090:9090
    depends_on:
      postgres:
        condition: service_healthy
    # STIPEND_SHUTDOWN_GRACE (20 s), 12 s to store the last counts, and a margin.
    stop_grace_period: 40s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    command: [postgres, -c, wal_compression=on, -c, min_wal_size=1GB]
    environment:
      POSTGRES_USER: stipend
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new database listens on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=stipend]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  data:
