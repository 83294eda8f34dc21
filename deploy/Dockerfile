# From the repository's root: docker build -f deploy/Dockerfile -t muster:0.2.0 .
FROM debian:12-slim AS build
COPY . /source
RUN /source/tools/build.sh muster

# The binary is static. The base is here for the `cp` that hands it to a training container.
FROM debian:12-slim
COPY --from=build /source/build/muster /usr/local/bin/muster
COPY LICENSE NOTICE /usr/share/doc/muster/
RUN install -d -m 700 -o 65532 -g 65532 /var/lib/muster
USER 65532:65532
ENV MUSTER_STATE_DIR=/var/lib/muster/state
VOLUME /var/lib/muster
EXPOSE 7000
ENTRYPOINT ["muster"]
CMD ["serve", "--listen", ":7000"]
