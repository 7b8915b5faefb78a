# docker compose -f deploy/compose/compose.yaml --profile demo up
name: admctl

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  admctl:
    <<: *confined
    image: admctl
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    command: [serve, --config, /etc/admctl/admctl.toml]
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      # The folder, not the file: a file's mount would miss an editor's rename, and so the reload.
      - ./config:/etc/admctl:ro
      - socket:/run/admctl
      - state:/var/lib/admctl
      - kernels:/var/cache/admctl

  # Simulated flows. A real gateway mounts `socket` in the same way, and joins group 65532.
  traffic:
    <<: *confined
    image: admctl
    pull_policy: never
    profiles: [demo]
    entrypoint: [admsim]
    command: [run, /etc/admctl/admctl.toml, --target, "unix:/run/admctl/admctl.sock", --arrivals, "1000000"]
    healthcheck: {disable: true}
    depends_on:
      admctl: {condition: service_healthy}
    volumes:
      - ./config:/etc/admctl:ro
      - socket:/run/admctl

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dashboard.json
    tmpfs: [/tmp]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/dashboard.json:ro
      - grafana:/var/lib/grafana

volumes:
  socket:
  state:
  kernels:
  prometheus:
  grafana:
