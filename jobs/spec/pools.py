"""Reads a job's `pools`, and a stage's `resources`."""

from collections.abc import Mapping
from typing import Any

from calve.catalog.errors import suggestion
from calve.jobs.engines.pools import CPU, MODEL, SHUFFLE, WORK_KINDS
from calve.jobs.engines.protocol import Pool, Resources
from calve.jobs.spec.located_yaml import Node
from calve.transforms.plugins import ENGINES

POOL_KEYS = ("engine", "address", "workers", "labels", "runs", "priority", "wait", "settings")
RESOURCE_KEYS = ("cpus", "gpus", "workers")
_DEFAULT_RUNS = {"local": WORK_KINDS, "ray": (MODEL,), "spark": (CPU, SHUFFLE)}
_ONLY_FOR = {"address": ("ray", "spark"), "labels": ("ray",), "wait": ("ray",), "settings": ("spark",)}
"""Among the built-in engines. A plug-in's pool may have any key."""


def read_pool(name: str, node: Node) -> Pool:
    keys = node.mapping("a pool", POOL_KEYS)
    engine = keys["engine"].text("`engine`") if "engine" in keys else ""
    if engine not in ENGINES.names():
        raise keys.get("engine", node).place.error(f"A pool needs an `engine`. {suggestion(engine, ENGINES.names())}")
    for key, engines in _ONLY_FOR.items():
        if key in keys and engine in _DEFAULT_RUNS and engine not in engines:
            raise keys[key].place.error(f"`{key}` is for a pool of {' or '.join(engines)}.")
    runs = [each.text("a kind of work") for each in keys["runs"].items("`runs`")] if "runs" in keys else None
    for kind in runs or ():
        if kind not in WORK_KINDS:
            raise keys["runs"].place.error(f"There is no kind of work '{kind}'. {suggestion(kind, WORK_KINDS)}")

    def texts(key: str) -> dict[str, str]:
        return {k: v.text(f"`{k}`") for k, v in keys[key].mapping(f"`{key}`").items()} if key in keys else {}

    return Pool(
        engine,
        name,
        address=keys["address"].text("`address`") if "address" in keys else None,
        workers=_number(keys, "workers", least=1, is_whole=True),
        labels=texts("labels"),
        runs=tuple(_DEFAULT_RUNS.get(engine, WORK_KINDS) if runs is None else runs),
        priority=_number(keys, "priority", least=0, is_whole=True) or 0,
        wait=_number(keys, "wait", least=0) or 0,
        settings=texts("settings"),
    )


def read_resources(node: Node) -> Resources:
    keys = node.mapping("`resources`", RESOURCE_KEYS)
    gpus = _number(keys, "gpus", least=0)
    if gpus and gpus > 1 and gpus % 1:
        raise keys["gpus"].place.error("`gpus` is a share of one GPU, or a whole number of them.")
    return Resources(_number(keys, "cpus", least=0.01), gpus, _number(keys, "workers", least=1, is_whole=True))


def _number(keys: Mapping[str, Node], key: str, *, least: float, is_whole: bool = False) -> Any:
    value: Any = keys[key].value() if key in keys else None
    if key in keys and (type(value) not in ((int,) if is_whole else (int, float)) or not least <= value < 1e9):
        raise keys[key].place.error(f"`{key}` is a {'whole ' * is_whole}number, {least:g} or more.")
    return value
