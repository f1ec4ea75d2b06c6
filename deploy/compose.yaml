# One server with its embedded engine. Run scripts/package first, and set SPANLEDGER_ADMIN_PASSWORD.
name: spanledger

services:
  spanledger:
    build: ..
    image: spanledger
    environment:
      SPANLEDGER_ADMIN_PASSWORD: ${SPANLEDGER_ADMIN_PASSWORD:?set it to the password of the first admin}
    # Only this machine reaches them, since they speak plain HTTP. Put a reverse proxy in front.
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    volumes:
      - data:/data
    healthcheck:
      # The image has no curl.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/4318 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && head -1 <&3 | grep -q ' 200 '
      interval: 15s
      start_period: 5m
    mem_limit: 2g
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  data:
