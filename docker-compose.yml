# docker compose up                             one service on SQLite, at 127.0.0.1:8000
# docker compose --profile postgres up replica  two replicas on PostgreSQL, at 8001 and 8002
# docker compose --profile dask up coordinator  a service with Dask workers, at 8003

x-image: &image
  build: .
  restart: unless-stopped
  stop_grace_period: 60s

# Ports are published on loopback only, so keys are optional. Set them before publishing wider.
x-access: &access
  RIDGELINE_ALLOW_ANONYMOUS: "true"
  RIDGELINE_API_KEYS: ${RIDGELINE_API_KEYS:-}
  RIDGELINE_PREDICT_KEYS: ${RIDGELINE_PREDICT_KEYS:-}

x-dask: &dask
  <<: *image
  profiles: [dask]
  # Workers read the parts themselves, so they need the files at the same paths.
  volumes:
    - dask-data:/data
    - ${TABLES_DIR:-./examples}:/tables:ro

services:
  ridgeline:
    <<: *image
    environment: *access
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  replica:
    <<: *image
    profiles: [postgres]
    deploy:
      replicas: 2
    environment:
      <<: *access
      RIDGELINE_DATABASE_URL: postgresql://ridgeline:${POSTGRES_PASSWORD:-ridgeline}@postgres/ridgeline
    ports: ["127.0.0.1:8001-8002:8000"]
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_USER: ridgeline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-ridgeline}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "ridgeline"]
      interval: 2s
      retries: 30

  coordinator:
    <<: *dask
    environment:
      <<: *access
      RIDGELINE_DASK_SCHEDULER: tcp://scheduler:8786
      RIDGELINE_DATA_ROOTS: /tables
    ports: ["127.0.0.1:8003:8000"]
    depends_on: [scheduler, worker]

  scheduler:
    <<: *dask
    command: ["dask", "scheduler", "--no-dashboard"]
    healthcheck:
      disable: true

  worker:
    <<: *dask
    command: ["dask", "worker", "tcp://scheduler:8786", "--preload", "service.regression.fitting"]
    deploy:
      replicas: 2
    healthcheck:
      disable: true

volumes:
  data:
  dask-data:
  postgres:
