FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -tags grpcnotrace -trimpath -ldflags='-s -w' -o /sluice ./cmd/sluice
RUN mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /sluice /sluice
# A new volume that is mounted here takes this owner.
COPY --from=build --chown=65532:65532 /data /var/lib/sluice
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/sluice"]
CMD ["serve", "--config", "/etc/sluice/policy.yaml"]
