# `faithful-agent stack up` starts this, and writes the .env file that it needs, with new passwords.
# Put changes of your own in compose.override.yaml.
x-service: &service
  restart: unless-stopped
  init: true

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 5m

services:
  postgres:
    <<: *service
    image: ${POSTGRES_IMAGE:-postgres:18}
    environment:
      POSTGRES_USER: agent
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run faithful-agent stack up}
      POSTGRES_DB: mlflow
    volumes:
      - postgres:/var/lib/postgresql
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=agent, --dbname=mlflow]

  s3:
    <<: *service
    image: ${S3_IMAGE:-chrislusf/seaweedfs:4.18}
    # Only the S3 gateway checks keys, so the rest of SeaweedFS listens on the container's own loopback.
    entrypoint: [weed, server, -dir=/data, -ip=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
    command: [-volume.max=0, -master.volumeSizeLimitMB=1024, -master.telemetry=false]
    environment:
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run faithful-agent stack up}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run faithful-agent stack up}
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:${S3_PORT:-8333}:8333"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  mlflow:
    <<: *service
    image: ${FAITHFUL_AGENT_IMAGE:?run faithful-agent stack up}
    command: [mlflow, server, --host=0.0.0.0, --workers=1, "--artifacts-destination=s3://mlflow"]
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://agent:${POSTGRES_PASSWORD}@postgres/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY}
      AWS_EC2_METADATA_DISABLED: "true"
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:5000/health')"]

  prefect:
    <<: *service
    image: ${FAITHFUL_AGENT_IMAGE}
    command: [prefect, server, start, --host=0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://agent:${POSTGRES_PASSWORD}@postgres/prefect
      # Whoever can use this server can run commands on the worker.
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?run faithful-agent stack up}
      # In memory, a lease would be lost with a reboot, and its run would hold the deployment's one slot for ever.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/ui
    volumes: ["prefect:/home/agent"]
    ports: ["127.0.0.1:${PREFECT_PORT:-4200}:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4200/api/health')"]

  # It runs DVC, and has the engine start a container beside it for each stage.
  # So it sees folders at the host's paths; `stack up` lists them in compose.mounts.json.
  worker:
    <<: *service
    image: ${FAITHFUL_AGENT_IMAGE}
    command: [prefect, worker, start, --pool=faithful-agent, --type=process, --with-healthcheck]
    user: ${HOST_USER:?run faithful-agent stack up}
    group_add: ["${DOCKER_GROUP}"]
    pid: host  # DVC's locks hold process ids, which must mean the same to a `dvc repro` on the host
    working_dir: ${WORKSPACE}
    env_file: [worker.env]
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD}
      PREFECT_UI_URL: http://127.0.0.1:${PREFECT_PORT:-4200}
      MLFLOW_TRACKING_URI: http://mlflow:5000
      FAITHFUL_AGENT_MLFLOW_UI: http://127.0.0.1:${MLFLOW_PORT:-5000}
      FAITHFUL_AGENT_NETWORK: ${COMPOSE_PROJECT_NAME}_default
      HF_HUB_CACHE: ${MODEL_CACHE}
      DVC_SITE_CACHE_DIR: /tmp/dvc
    volumes:
      - {type: bind, source: "${DOCKER_SOCKET}", target: /var/run/docker.sock}
    stop_grace_period: 45s
    depends_on:
      prefect: {condition: service_healthy}
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/health')"]

volumes:
  postgres:
  prefect:
  s3:
