# Written by `sherd deploy compose`. Start it with `docker compose up --detach --wait`.
services:
@SERVICES@

volumes:
@VOLUMES@

configs:
  genesis:
    file: genesis.json

secrets:
@SECRETS@
