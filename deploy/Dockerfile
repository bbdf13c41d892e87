# One image with `tarn` and the four services. Build it from the repository's root:
#   docker build --file deploy/Dockerfile --tag tarn:0.2.0 .
ARG RUST_IMAGE=rust:1.95.0-bookworm
ARG BASE_IMAGE=debian:12.11-slim

FROM ${RUST_IMAGE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /src
COPY . .
RUN cargo build --workspace --locked --release --bins \
    && mkdir /out \
    && cd target/release \
    && install tarn tarn-catalog tarn-coordinator tarn-query tarn-compaction /out

FROM ${BASE_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
CMD ["tarn", "--help"]
