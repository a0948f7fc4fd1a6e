# docker build -t auditlake .
# docker run -p 127.0.0.1:18790:18790 -v audit:/data -e AUDITLAKE_READ_TOKEN auditlake
# docker run -v audit:/data -v ~/.openclaw/state:/state:ro auditlake follow --sqlite /state/openclaw.sqlite
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -ldflags '-s -w' -o /auditlake ./cmd/auditlake

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home auditlake && install -d -o auditlake /data /data/ledger
COPY --from=build /auditlake /usr/local/bin/auditlake
USER auditlake
# The key file goes beside the ledger, so the volume is the folder above both.
VOLUME /data
ENV AUDITLAKE_STORE=/data/ledger
EXPOSE 18790
ENTRYPOINT ["auditlake"]
CMD ["serve", "--listen", "0.0.0.0:18790"]
