  @NAME@:
    image: "@IMAGE@"
    command: @FLAGS@
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    ports: @PUBLISHED@
    volumes: ["@NAME@:/data"]
    configs:
      - { source: genesis, target: /etc/sherd/genesis.json }
    secrets:
      - { source: @NAME@-identity, target: /run/keys/identity.json }
      - { source: @NAME@-reward, target: /run/keys/reward.key }
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:@RPC_PORT@/health"]
      interval: 10s
      timeout: 5s
      start_period: 2m
