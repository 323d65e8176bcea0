"""Prints runs, plans and refs for people."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TextIO

from calve.catalog.counting import amount
from calve.cli.display import note_lines
from calve.cli.prose import table
from calve.terminal import printable, table_lines
from calve.wording import text_change

if TYPE_CHECKING:
    from calve.jobs.runner.estimates import Estimate
    from calve.jobs.runner.preview import RunPlan, StagePlan
    from calve.jobs.runner.run import RunResult
    from calve.jobs.runner.status import RunStatus, Status
    from calve.jobs.testing.stage_tests import StageTestResult
    from calve.tables.history import StageResult
    from calve.tables.versioning import NamedRef, Rollback


def print_run(result: RunResult) -> None:
    def row(stage: StageResult) -> list[str]:
        share = f"{stage.documents_lost / stage.documents_in:.1%}" if stage.documents_lost else ""
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in list(stage.dropped.items())[:2])
        more = ", ..." if len(stage.dropped) > 2 else ""
        took = f"{stage.seconds:.1f}s" if stage.seconds else "reused"
        counts, text = [f"{stage.documents_in:,}", f"{stage.documents_out:,}"], [text_change(stage.text_bytes)]
        return [stage.name, *counts, share, *text * has_text, took, reasons + more]

    has_text = any(stage.text_bytes for stage in result.stages)
    header = ["stage", "in", "out", "dropped", *["text"] * has_text, "time", "why"]
    table(header, map(row, result.stages), left=(0, len(header) - 1), indent=0)
    for stage in result.stages:
        for line in note_lines(stage):
            print(line)
        if set(stage.ran_on) - {"local"}:
            print(printable(f"{stage.name}: ran on {'; '.join(stage.ran_on)}"))
    what = f"{result.corpus} {result.version} (snapshot {result.snapshot_id})"
    size = amount(result.stages[-1].documents_out, "documents")
    if result.version is None:
        print(f"\nNot published: branch {result.branch} (snapshot {result.snapshot_id}) holds {size}.")
        print(f'Read it with: calve sql --corpus {result.corpus} --at {result.branch} "SELECT ..."')
    else:
        print(f"\nPublished {what}: {size}." if result.changed else f"\nNothing changed: {what} still holds {size}.")
    for stage in result.stages:
        if stage.documents_in and not stage.documents_out:
            print(printable(f"WARNING: it is empty, because stage '{stage.name}' dropped every document."))


def print_plan(plan: RunPlan, warnings_to: TextIO | None = None) -> None:
    def row(stage: StagePlan) -> list[str]:
        shards = f"{'~' * stage.estimated}{stage.shards_to_compute:,} of " * bool(stage.shards_to_compute)
        return [stage.name, stage.action, f"{shards}{stage.shards:,}", "; ".join(each.what for each in stage.why)]

    for warning in plan.warnings:
        print(f"warning: {printable(warning)}", file=warnings_to or sys.stderr)
    header, aligned = ["stage", "action", "shards", "why"], [False, False, True, False]
    print(*table_lines(header, map(row, plan.stages), aligned, cut=False), sep="\n")
    for stage in plan.stages:
        for change in stage.why:
            if change.diff:
                print("", printable(f"{stage.name}: {change.what}"), _indented(change.diff), sep="\n")
    print()
    for stage in plan.stages:
        if stage.model:
            print(printable(f"{stage.name}: {_estimate(stage.name, stage.model)}"))
    if plan.removed_stages:
        print(printable(f"Removed stages: {', '.join(plan.removed_stages)}."))
    if plan.audits:
        print(printable(f"Audits: {'; '.join(plan.audits)}."))
    what = f"{plan.corpus} {plan.version}"
    print(f"A run would publish {what}." if plan.changed else f"A run would change nothing: {what} is up to date.")


def _estimate(stage: str, model: Estimate) -> str:
    count = "an unknown number of documents"
    if model.documents is not None:
        count = "up to " * model.at_most + amount(model.documents, "documents")
    if model.worker_hours is None:
        return f"the model has {count} to do. `calve tune {stage}` measures how long that takes."
    hours = f"{model.gpu_hours:,.2f} GPU-hours" if model.gpu_hours else f"{model.worker_hours:,.2f} worker-hours"
    cost = "" if model.cost is None else f", costing {model.cost:,.2f}"
    return f"{count} at {model.documents_per_second:,.1f} a second on {model.device}: {hours}{cost}."


def print_status(status: Status) -> None:
    version = f"main is {status.version}" if status.version else "nothing is published yet"
    print(f"{status.corpus}: {version}.{'' if status.runs else ' No run is going.'}")
    for run in status.runs:
        print("", printable(f"{run.state}: {run.job} to {run.branch}, on {run.host} (pid {run.pid})"), sep="\n")
        for label, text in _facts(run).items():
            first, _, rest = text.partition("\n")
            print(f"  {label:<8} {printable(first)}", *([_indented(rest, 11)] if rest else []), sep="\n")


def _facts(run: RunStatus) -> dict[str, str]:
    def moment(when: datetime) -> str:
        return f"{when:%Y-%m-%d %H:%M:%S} UTC, {_duration((datetime.now(UTC) - when).total_seconds())} ago"

    is_running = run.state == "running"
    shards = [
        f"{run.shards_done:,} of {run.shards:,} done" if run.shards else "",
        f"{rate:,.{2 * (rate < 10)}f} documents a second" if (rate := run.documents_per_second) else "",
        f"about {_duration(run.seconds_left)} left in this step" if run.seconds_left is not None else "",
    ]
    facts = {
        "started": moment(run.started_at),
        "stopped": "" if is_running else moment(run.updated_at),
        "step": f"{run.step} ({run.stages_done} of {amount(len(run.stages), 'stages')} done)",
        "shards": ", ".join(filter(None, shards)),
        "error": run.error or "",
        "so far": f'calve sql --at {run.run_branch} "SELECT ..."' if run.run_branch else "",
        "next": "" if is_running else "Run the job again: finished shards and models' answers are kept.",
    }
    return {label: text for label, text in facts.items() if text}


def print_tests(results: Sequence[StageTestResult]) -> None:
    for result in results:
        print(printable(f"{'FAILED' if result.problems else 'ok    '}  {result.place}  {result.name}"))
        for problem in result.problems:
            print(_indented(problem, 8))


def print_refs(refs: Sequence[NamedRef]) -> None:
    rows = [[ref.name, ref.kind, ref.version or "", ref.snapshot_id] for ref in refs]
    lines = table_lines(["name", "kind", "version", "snapshot"], rows, [False, False, False, True])
    print(*(lines if refs else ["There are no tags or branches. `calve log` lists the versions."]), sep="\n")


def print_ref(ref: NamedRef, *, was_deleted: bool) -> None:
    target = f"{ref.version} (snapshot {ref.snapshot_id})" if ref.version else f"snapshot {ref.snapshot_id}"
    deleted = f"Deleted the {ref.kind} '{ref.name}', which named {target}."
    print(printable(deleted if was_deleted else f"Tagged {target} as '{ref.name}'."))


def print_rollback(result: Rollback) -> None:
    what = f"{result.version} (snapshot {result.snapshot_id})"
    if result.changed:
        print(f"Published {what}, which is {result.rollback_to} again.")
        print("The next run publishes whatever its job gives, so undo the change there too.")
    else:
        print(f"Nothing changed: main is {what} already.")


def _indented(text: str, spaces: int = 2) -> str:
    return "\n".join(" " * spaces + printable(line) for line in text.split("\n"))


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
