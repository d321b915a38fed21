# One image for the function and for `sync`. Run `postern build`, then use .postern as the context, which keeps
# .env out of the build:
#   docker build -f path/to/Dockerfile -t admission .postern
ARG BASE=node:24-slim
FROM ${BASE}
WORKDIR /app
COPY server.mjs sync.mjs ./
# `postern` here has one command, sync.
RUN chmod 644 server.mjs && chmod 755 sync.mjs && ln -s /app/sync.mjs /usr/local/bin/postern \
  && mkdir -p .postern/facts && chown 1000:1000 .postern/facts
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
EXPOSE 8443
ENTRYPOINT ["node", "server.mjs", "--host", "0.0.0.0"]
