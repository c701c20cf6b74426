# DOMAIN=captions.example.org SIMULTRANS_SECRET=... docker compose up
# Caddy gets a certificate for DOMAIN, which must lead to this machine's ports 80 and 443.
services:
  simultrans:
    build: {context: ../.., dockerfile: deploy/event/Dockerfile}
    command: [--config, /event/event.yaml, --url, "https://${DOMAIN:?Set DOMAIN}"]
    environment:
      SIMULTRANS_SECRET: ${SIMULTRANS_SECRET:?Set SIMULTRANS_SECRET, of 16 characters or more}
    volumes: [".:/event:ro", "talks:/data", "models:/models"]
    stop_grace_period: 20s  # It first works on its backlog.
    restart: unless-stopped
  tls:
    image: caddy:2
    command: [caddy, reverse-proxy, --from, "${DOMAIN}", --to, "simultrans:8000"]
    ports: ["80:80", "443:443"]
    volumes: ["certificates:/data"]
    restart: unless-stopped
volumes: {talks: {}, models: {}, certificates: {}}
