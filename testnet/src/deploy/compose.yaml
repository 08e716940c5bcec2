# Written by `sherd deploy compose`. Start it with `docker compose up --detach --wait`.
# Volumes are named after this, so that no two networks share any.
name: sherd-@NETWORK@

services:
@SERVICES@

volumes:
@VOLUMES@

configs:
  genesis:
    file: genesis.json

secrets:
@SECRETS@
