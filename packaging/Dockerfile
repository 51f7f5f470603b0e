# From the repository's root: docker build --file packaging/Dockerfile --tag protege .

FROM rust:1.95-bookworm AS build
# Such as --no-default-features, for a relay.
ARG CARGO_FLAGS=""
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin protege $CARGO_FLAGS

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /workspace protege \
    && install --directory --owner protege --group protege --mode 700 /workspace
COPY --from=build /source/target/release/protege /usr/local/bin/protege
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/protege/
USER protege
# Also the home folder, so that downloaded models are kept in the volume.
WORKDIR /workspace
VOLUME /workspace
EXPOSE 2525 8025
ENTRYPOINT ["protege"]
CMD ["serve"]
