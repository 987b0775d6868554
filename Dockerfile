FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath \
	-ldflags "-s -w -X github.com/sluicemq/sluice/internal/cli.stamped=$VERSION" -o /out/sluice ./cmd/sluice \
	&& mkdir /out/data

FROM scratch
COPY --from=build /out/sluice /usr/local/bin/sluice
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /out/data /data
COPY packaging/container.toml /etc/sluice/sluice.toml
# The folder is a variable, so that the data stays in the volume under any configuration file.
ENV PATH=/usr/local/bin SLUICE_CONFIG=/etc/sluice/sluice.toml SLUICE_DATA=/data
USER 65532:65532
VOLUME /data
EXPOSE 22123 8888
ENTRYPOINT ["sluice"]
CMD ["serve"]
