# Any image with Rust, a C compiler and a static C library will do as the builder.
ARG BUILDER=docker.io/library/rust:1.95-bookworm

FROM ${BUILDER} AS build
# A cargo profile: release, or dev for a quick build.
ARG PROFILE=release
WORKDIR /source
COPY . .
# Static, because the launcher runs inside users' images. Naming the target keeps that away from procedural macros.
RUN target="$(rustc --print host-tuple)" \
 && RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --profile "$PROFILE" --target "$target" \
      --package hpcq --package hpcq-launcher --bins \
 && mkdir /image \
 && cp target/"$target"/*/hpcq target/"$target"/*/hpcq-launcher /image/

FROM scratch
LABEL org.opencontainers.image.title="hpcq" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image/ /
USER 65532:65532
ENTRYPOINT ["/hpcq"]
