#!/usr/bin/env bash
# Runs a job on a Ray that lasts as long as its allocation:
#     sbatch --nodes=8 --gpus-per-node=8 infra/slurm.sh job.yaml --catalog lake
# Every node needs calve[ray] on its PATH, and the job's folder. A requeued run goes on where it stopped.
#SBATCH --job-name=calve
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --requeue
set -euo pipefail
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
# Ray's nodes and the driver admit each other by a token, which srun passes on.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
export RAY_AUTH_TOKEN

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address=${nodes[0]}:$((20000 + SLURM_JOB_ID % 10000))
start_on() { srun --nodes=1 --ntasks=1 --nodelist="$1" ray start --block --resources='{"TPU": 0}' "${@:2}" & }

# A head asks the clouds' metadata addresses where it runs, unless this file is there. So does a node that finds TPUs.
srun --nodes=1 --ntasks=1 --nodelist="${nodes[0]}" \
    sh -c 'test -e ~/ray_bootstrap_config.yaml || echo {} >~/ray_bootstrap_config.yaml'
start_on "${nodes[0]}" --head --port="${address#*:}" --include-dashboard=false
for node in "${nodes[@]:1}"; do
    start_on "$node" --address="$address"
done

# Workers are shared out among the nodes that are there, so all must have joined.
timeout 600 python - "$address" "${#nodes[@]}" <<'WAIT'
import sys, time
import ray

while not ray.is_initialized() or sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(5)
    try:
        ray.init(sys.argv[1], ignore_reinit_error=True, logging_level="ERROR")
    except ConnectionError:
        pass
WAIT
calve run "$@" --engine ray --address "$address"
