FROM python:3.11.13-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/yk-shim
RUN python -m pip --python /opt/yk-shim/bin/python install --no-cache-dir -c constraints.txt .

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/yk-shim /opt/yk-shim
ENV PATH=/opt/yk-shim/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["yk-shim"]
