# Opens gRPC to the network, with TLS and a token. HTTP is not published, and answers health probes alone.
services:
  triton:
    # The secrets keep their owner and mode in the container, so it runs as their owner.
    user: ${METALITH_USER:?set it to the output of id -u}
    environment:
      METALITH_TLS_CERT: /run/secrets/tls_cert
      METALITH_TLS_KEY: /run/secrets/tls_key
      METALITH_TOKEN_FILE: /run/secrets/token
    secrets: [tls_cert, tls_key, token]
    ports:
      - 8443:8001

secrets:
  tls_cert:
    file: ${METALITH_SECRETS:?set it to the folder of server.crt, server.key and token}/server.crt
  tls_key:
    file: ${METALITH_SECRETS}/server.key
  token:
    file: ${METALITH_SECRETS}/token
