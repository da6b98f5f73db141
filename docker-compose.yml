services:
  worker:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    ports:
      - "127.0.0.1:7457:7457"
    volumes:
      # SQLite's WAL is not safe on a folder that a host shares with a virtual machine.
      - state:/state
    environment:
      # When it is not set, the worker makes a token and keeps it in /state/token.
      - STATEKERNEL_TOKEN
    restart: unless-stopped
    stop_grace_period: 15s
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

volumes:
  state:
