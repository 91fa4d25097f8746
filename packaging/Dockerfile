# From the repository's root: docker build -f packaging/Dockerfile -t rollq .
# The image has no LibTorch and no Python. See docs/install.md.
FROM debian:12 AS build
COPY . /source
RUN ROLLQ_LIBTORCH=none /source/scripts/package

FROM debian:12-slim
COPY --from=build /source/build/packages/*.deb /tmp/
# The slim image would leave out the example jobs.
RUN echo 'path-include=/usr/share/doc/rollq/*' >/etc/dpkg/dpkg.cfg.d/zz-rollq \
 && apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates /tmp/*.deb \
 && rm -rf /var/lib/apt/lists/* /tmp/*.deb \
 && useradd --create-home rollq \
 && install -d -o rollq /fleet
USER rollq
WORKDIR /home/rollq
CMD ["rollq", "--help"]
