# PostgreSQL, S3 and Trino in containers. Only Trino's port is published, and only on loopback.
#     export LAKE_SECRET=$(openssl rand -hex 12)
#     docker compose -f infra/compose.yaml run --rm calve calve run examples/quickstart/job.yaml --catalog lake
name: calve
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: calve
      POSTGRES_PASSWORD: ${LAKE_SECRET:?Set LAKE_SECRET to a password}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, -h, localhost, -U, calve], interval: 2s, retries: 30}
  s3:
    image: chrislusf/seaweedfs
    command: server -dir=/data -s3 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: &login
      AWS_ACCESS_KEY_ID: calve
      AWS_SECRET_ACCESS_KEY: ${LAKE_SECRET}
    volumes: [s3:/data]
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:8333/healthz"], interval: 2s, retries: 30}
  bucket:
    image: chrislusf/seaweedfs
    entrypoint: [sh, -c, "echo 's3.bucket.create -name lake' | weed shell -master=s3:9333 || true"]
    depends_on: {s3: {condition: service_healthy}}
  trino:
    image: trinodb/trino:434
    environment: {<<: *login, PGPASSWORD: "${LAKE_SECRET}"}
    configs: [{source: lake, target: /etc/trino/catalog/lake.properties}]
    ports: ["127.0.0.1:8080:8080"]
  calve:
    build: {context: .., dockerfile: infra/Dockerfile}
    working_dir: /project
    volumes: ["..:/project"]
    environment:
      <<: *login
      CALVE_TRINO: http://trino:8080
      PYICEBERG_CATALOG__LAKE__URI: postgresql+psycopg://calve:${LAKE_SECRET}@postgres/calve
      PYICEBERG_CATALOG__LAKE__WAREHOUSE: s3://lake/warehouse
      PYICEBERG_CATALOG__LAKE__S3__ENDPOINT: http://s3:8333
      PYICEBERG_CATALOG__LAKE__S3__REGION: us-east-1
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
      trino: {condition: service_started}
configs:
  lake:
    # What `calve connect trino --catalog lake` prints, with each $ doubled for Compose.
    content: |
      connector.name=iceberg
      iceberg.catalog.type=jdbc
      iceberg.jdbc-catalog.catalog-name=lake
      iceberg.jdbc-catalog.driver-class=org.postgresql.Driver
      iceberg.jdbc-catalog.connection-url=jdbc:postgresql://postgres:5432/calve
      iceberg.jdbc-catalog.connection-user=calve
      iceberg.jdbc-catalog.connection-password=$${ENV:PGPASSWORD}
      iceberg.jdbc-catalog.default-warehouse-dir=s3://lake/warehouse
      fs.native-s3.enabled=true
      s3.region=us-east-1
      s3.endpoint=http://s3:8333
      s3.path-style-access=true
volumes:
  postgres:
  s3:
