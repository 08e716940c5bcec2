# docker build --tag sherd:0.1.0 .
# The first build compiles RocksDB. The caches keep it for later ones.
FROM rust:1.95-bookworm AS build
RUN apt-get update \
  && apt-get install --yes --no-install-recommends libclang-dev \
  && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
  --mount=type=cache,target=/src/target \
  cargo build --release --locked --package sherd \
  && install -s target/release/sherd /usr/local/bin/sherd

FROM debian:bookworm-slim
# curl is for the health check.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends curl \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --uid 10001 --user-group --home-dir /data --no-create-home sherd \
  && install --directory --owner sherd --group sherd /data
COPY --from=build /usr/local/bin/sherd /usr/local/bin/sherd
USER 10001:10001
# A node's default data directory is then /data/node.
ENV SHERD_HOME=/data
WORKDIR /data
VOLUME /data
EXPOSE 4201 4301
HEALTHCHECK --start-period=2m CMD ["curl", "--fail", "--silent", "http://127.0.0.1:4201/health"]
ENTRYPOINT ["sherd"]
CMD ["--help"]
