"""What can be checked of the cluster files without a cluster."""

import re
import shlex
import subprocess

import pytest
import yaml
from helpers import ROOT

from calve.jobs.engines.protocol import NO_TELEMETRY
from calve.jobs.spec.job_file import load_job

KUBERNETES = ROOT / "infra" / "kubernetes"


def manifests(name):
    return list(yaml.safe_load_all((KUBERNETES / f"{name}.yaml").read_text()))


def pods():
    (ray,) = manifests("ray")
    groups = {
        "head": ray["spec"]["headGroupSpec"],
        **{each["groupName"]: each for each in ray["spec"]["workerGroupSpecs"]},
    }
    found = {name: group["template"]["spec"] for name, group in groups.items()}
    return found | {
        "spark": manifests("spark-executor")[0]["spec"],
        "driver": manifests("driver")[-1]["spec"]["template"]["spec"],
    }


def test_only_workers_run_on_spot_nodes_and_only_the_gpu_group_on_gpus():
    def tolerating(key):
        return {name for name, pod in pods().items() if any(each["key"] == key for each in pod.get("tolerations", ()))}

    assert tolerating("calve/spot") == {"cpu", "gpu", "spark"} and tolerating("nvidia.com/gpu") == {"gpu"}
    values = {each["metadata"]["name"]: each["value"] for each in manifests("priorities")}
    ranks = {name: values[pod["priorityClassName"]] for name, pod in pods().items()}
    assert ranks["driver"] == ranks["head"] > ranks["gpu"] > ranks["cpu"] == ranks["spark"]


def test_the_jobs_gpu_pool_is_rays_gpu_group():
    pools = {pool.name: pool for pool in load_job(KUBERNETES / "job.yaml").pools}
    group = manifests("ray")[0]["spec"]["workerGroupSpecs"][-1]
    assert (pools["gpu"].labels, pools["gpu"].workers) == (group["labels"], group["maxReplicas"])


def test_the_image_and_the_ray_head_send_no_telemetry():
    image = (ROOT / "infra" / "Dockerfile").read_text()
    settings = dict(
        word.partition("=")[::2] for word in shlex.split(image.partition("\nENV ")[2].partition("\nUSER")[0])
    )
    assert NO_TELEMETRY.items() <= settings.items() and "\nRUN echo {} >~/ray_bootstrap_config.yaml\n" in image
    (head,) = pods()["head"]["containers"]
    assert {each["name"]: each["value"] for each in head["env"]} == {
        name: value for name, value in NO_TELEMETRY.items() if name.startswith("RAY_")
    }


def test_sparks_executors_belong_to_the_drivers_pod():
    known = {}
    for each in pods()["driver"]["containers"][0]["env"]:  # Kubernetes fills in only the variables that come earlier.
        value = each.get("value") or each["valueFrom"]["fieldRef"]["fieldPath"]
        known[each["name"]] = re.sub(r"\$\((\w+)\)", lambda found: known[found[1]], value)
    *options, program = shlex.split(known["PYSPARK_SUBMIT_ARGS"])
    assert program == "pyspark-shell" and dict(each.split("=") for each in options[1::2]) == {
        "spark.kubernetes.namespace": "metadata.namespace",
        "spark.kubernetes.driver.pod.name": "metadata.name",
    }


def test_the_image_has_the_ray_that_the_cluster_names():
    (ray,) = manifests("ray")
    assert f"\nray=={ray['spec']['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("script", ["entrypoint", "loopback-only", "slurm.sh"])
def test_scripts_parse(script):
    assert subprocess.call(["bash", "-n", ROOT / "infra" / script]) == 0


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore")
def test_manifests_fit_the_schemas_of_kubernetes():
    from kubernetes_validate import validate
    from kubernetes_validate.utils import latest_version

    wrapped = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod} for name, pod in pods().items()
    ]
    for each in (*manifests("priorities"), *manifests("driver"), *wrapped):
        assert validate(each, latest_version(), strict=True)
