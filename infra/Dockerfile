# Build from the repository's root: docker build -t strop -f infra/Dockerfile .
FROM python:3.11.14-slim-bookworm AS build
RUN python -m venv /opt/strop
WORKDIR /source
COPY . .
RUN /opt/strop/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.11.14-slim-bookworm
# A new named volume takes this folder's owner and mode.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/strop --no-create-home --shell /usr/sbin/nologin strop \
    && install -d -o strop -g strop -m 700 /var/lib/strop
COPY --from=build /opt/strop /opt/strop
ENV PATH=/opt/strop/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    STROP_HOME=/var/lib/strop
USER 10001:10001
WORKDIR /var/lib/strop
ENTRYPOINT ["strop"]
CMD ["--help"]
