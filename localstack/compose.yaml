name: auditlake
services:
  localstack:
    # 4.14.0 is the last tag that runs without an account token.
    image: localstack/localstack:${LOCALSTACK_TAG:-4.14.0}
    ports:
      - 127.0.0.1:4566:4566
    environment:
      LOCALSTACK_AUTH_TOKEN: ${LOCALSTACK_AUTH_TOKEN:-}
      DISABLE_EVENTS: "1"
    volumes:
      # LocalStack runs each function in a container of its own.
      - /var/run/docker.sock:/var/run/docker.sock
