# Wraps the archive that scripts/package builds. See docs/install.md.
FROM debian:stable-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
RUN --mount=source=dist,target=/dist \
    mkdir /opt/spanledger \
    && tar -xzf /dist/spanledger-*-linux-"$(uname -m)".tar.gz -C /opt/spanledger --strip-components 1 \
    && useradd --system --home-dir /data --create-home spanledger
ENV PATH=/opt/spanledger:$PATH SPANLEDGER_DATA_DIR=/data SPANLEDGER_LISTEN=0.0.0.0:4318 SPANLEDGER_GRPC_LISTEN=0.0.0.0:4317
USER spanledger
VOLUME /data
EXPOSE 4317 4318
ENTRYPOINT ["spanledger"]
CMD ["serve"]
