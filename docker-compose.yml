x-worker: &worker
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 15s
  read_only: true
  tmpfs:
    - /tmp
  cap_drop:
    - ALL
  security_opt:
    - no-new-privileges:true

x-postgres-worker: &postgres-worker
  <<: *worker
  profiles:
    - postgres
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    - STATEKERNEL_URL=postgres://statekernel@postgres/statekernel
    # Outside the URL, a password needs no escaping.
    - PGPASSWORD=${POSTGRES_PASSWORD:-}
    - STATEKERNEL_TOKEN
  # Compose would demand a required variable of those who do not use this profile, too.
  command:
    - sh
    - -c
    - >-
      : "$${STATEKERNEL_TOKEN:?set it, so that both workers have the same}";
      exec statekernel serve states.py --host 0.0.0.0 --port 7457 --log-format json --log-level info

services:
  worker:
    <<: *worker
    ports:
      - "127.0.0.1:7457:7457"
    volumes:
      # SQLite's WAL is not safe on a folder that a host shares with a virtual machine.
      - state:/state
    environment:
      # When it is not set, the worker makes a token and keeps it in /state/token.
      - STATEKERNEL_TOKEN

  worker-a:
    <<: *postgres-worker
    ports:
      - "127.0.0.1:7458:7457"

  worker-b:
    <<: *postgres-worker
    ports:
      - "127.0.0.1:7459:7457"

  postgres:
    image: postgres:17
    profiles:
      - postgres
    environment:
      - POSTGRES_USER=statekernel
      # The image refuses to create a database without it.
      - POSTGRES_PASSWORD
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server does not offer until its first set-up is over.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "statekernel"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  state:
  postgres:
