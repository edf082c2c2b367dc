# Any Debian image with Rust and a C compiler will do as the builder.
ARG BUILDER=docker.io/library/rust:1.95-bookworm

# The builder runs natively and cross-compiles, so another architecture needs no emulator.
FROM --platform=$BUILDPLATFORM ${BUILDER} AS build
# A cargo profile: release, or dev for a quick build.
ARG PROFILE=release
ARG TARGETARCH
WORKDIR /source
COPY . .
RUN tools/dist files "$TARGETARCH" /image

# IMAGE_SETTINGS in tools/dist says the same.
FROM scratch
LABEL org.opencontainers.image.title="hpcq" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image/ /
USER 65532:65532
ENTRYPOINT ["/hpcq"]
