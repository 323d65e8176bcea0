# One image for drivers, Ray's nodes and Spark's executors, since they must all have the same calve.
#     docker build -f infra/Dockerfile -t calve .
#     docker build -f infra/Dockerfile -t calve:gpu --build-arg EXTRAS=postgres,ray,s3,spark,vllm .
FROM python:3.11-slim-bookworm

ARG EXTRAS=openai,pii,postgres,ray,s3,spark,trino
# KubeRay's probes call wget, and Triton compiles with gcc.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev openjdk-17-jre-headless procps tini wget \
    && rm -rf /var/lib/apt/lists/*
COPY . /opt/calve
# Every image gets the tested versions, but for those that vLLM, torch or transformers rule out.
# Only a Ray with its extra `default` answers KubeRay's probes. Glue and signed REST catalogs need boto3.
RUN case "$EXTRAS" in *vllm* | *models* | *ner*) free='llvmlite|numba|numpy|setuptools|tokenizers' ;; *) free=setuptools ;; esac \
    && grep -Ev "^($free)==" /opt/calve/constraints.txt >/tmp/constraints.txt \
    && pip install --no-cache-dir --constraint /tmp/constraints.txt "/opt/calve[$EXTRAS]" "ray[default]" boto3 \
    && useradd --create-home --uid 1000 calve

ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL="" VLLM_NO_USAGE_STATS=1 HF_HUB_DISABLE_TELEMETRY=1 \
    ORT_DISABLE_TELEMETRY=1 HOME=/home/calve SPARK_HOME=/usr/local/lib/python3.11/site-packages/pyspark
USER calve
WORKDIR /home/calve
# Without this file, a Ray head asks the clouds' metadata addresses where it runs.
RUN echo {} >~/ray_bootstrap_config.yaml
ENTRYPOINT ["tini", "--", "/opt/calve/infra/entrypoint"]
CMD ["calve", "--help"]
