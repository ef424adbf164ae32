FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath \
    -ldflags "-s -w -X github.com/atomgate/atomgate/internal/version.release=$VERSION" \
    -o /atomgate ./cmd/atomgate

# Time zones and Lua are in the binary. The certificates are for rediss://.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /atomgate /atomgate
USER 65532:65532
EXPOSE 6380 9380
# It sees the container's variables but not its arguments, so move the admin listener by ATOMGATE_ADMIN or ATOMGATE_CONFIG.
HEALTHCHECK --interval=10s --timeout=5s CMD ["/atomgate", "health"]
ENTRYPOINT ["/atomgate"]
