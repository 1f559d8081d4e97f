services:
  dps:
    build: .
    init: true
    restart: unless-stopped
    # This machine only. Others reach it through a proxy with TLS: see docs/hosting.md.
    ports: ["127.0.0.1:8050:8050"]
    environment: [DPS_BEHIND_PROXY, DPS_CORES, DPS_PATH_PREFIX, DPS_SESSION_HOURS]
    volumes: ["data:/data"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
