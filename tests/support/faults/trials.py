"""One trial, from the start of its scenario to the verdict."""

import random
from dataclasses import dataclass
from functools import cache, partial

from helpers import wait_for

from faults import board, oracles, strikes
from faults.damage import damage_unfinished
from faults.kinds import FAULTS
from faults.processes import Failed, forked, is_running
from faults.scenarios import SCENARIOS, purge
from faults.sites import DISK, S3

_EXPORTED = 4
"""One trial in so many ends with an export. All of them compare every row of every version."""


@dataclass(frozen=True)
class Undisturbed:
    """A command that met no fault."""

    paid: list
    points: int
    unpaid: int
    """How many of those come before anything is paid for."""
    rounds: int
    requests: int


@dataclass(frozen=True)
class Expected:
    """It is worked out on a disk, since where a corpus is kept must make no difference."""

    versions: list
    """All that there may be on the way."""
    outcomes: list
    digests: list


@dataclass
class Trial:
    seed: int
    scenario: str
    fault: str
    site: str
    moment: str = ""
    has_struck: bool = False
    has_stopped: bool = False
    """Whether the command failed or died."""
    paid_twice: int = 0
    problem: str | None = None


class Harness:
    def __init__(self, sites, servers):
        self._sites, self._servers = sites, servers
        self._saved, self._undisturbed, self._expected = map(cache, (self._saved, self._undisturbed, self._expected))

    def trial(self, seed, name, kind):
        generator = random.Random(seed)
        trial = Trial(seed, name, kind, generator.choice(FAULTS[kind].sites))
        try:
            self._try(trial, generator)
        except (Failed, AssertionError) as error:
            trial.problem = str(error)
        return trial

    def _saved(self, steps, place):
        if not steps:
            return None
        site = self._sites[place]
        site.restore(self._saved(steps[:-1], place))
        forked(steps[-1], site)
        return site.save()

    def _start(self, name, place):
        board.clear()
        self._sites[place].restore(self._saved(tuple(SCENARIOS[name].steps), place if place == DISK else S3))
        self._expect(place)
        return SCENARIOS[name], self._sites[place]

    def _expect(self, place, *spoiling):
        return 0 if place == DISK else self._servers.expect(*spoiling)

    def _undisturbed(self, name, place):
        scenario, site = self._start(name, place)
        if scenario.erases:
            assert {path.partition("/")[0] for path in forked(oracles.holding_erased, site)} == set(scenario.corpora)

        def counted():
            unpaid = []
            points = strikes.watch_points(
                site.project.folder, lambda at: board.note("paid").exists() or unpaid.append(at)
            )
            rounds = strikes.watch_rounds(name == "exchanges", lambda _, count: [None] * count)
            scenario.act(site, 1)
            return next(points), len(unpaid), next(rounds)

        self._expect(place)
        counts = forked(counted)
        requests, paid = self._expect(place), board.words("paid")
        assert len(paid) == len(set(paid)) and bool(paid) == bool(scenario.payments)
        return Undisturbed(paid, *counts, requests)

    def _expected(self, name, rival):
        """A rival may come before the command or after it."""
        expected, own = Expected([], [], []), SCENARIOS[name].act
        for acts in [[rival, own], [own, rival, own]] if rival else [[own]]:
            scenario, site = self._start(name, DISK)
            expected.versions.append(forked(oracles.versions, scenario, site))
            for act in acts:
                outcome = forked(oracles.outcome, scenario, site, forked(act, site, 1))
                expected.versions.append(outcome["versions"])
            expected.outcomes.append(outcome)
            expected.digests.append(forked(oracles.export_digest, scenario, site))
        return expected

    def _try(self, trial, generator):
        fault, calm = FAULTS[trial.fault], self._undisturbed(trial.scenario, trial.site)
        expected = self._expected(trial.scenario, fault.rival)
        scenario, site = self._start(trial.scenario, trial.site)
        existing = set(site.project.folder.rglob("*"))
        failure = (self._break_on_disk if trial.site == DISK else self._break_in_s3)(trial, calm, generator)
        trial.has_struck, trial.has_stopped = board.note("struck").exists(), failure != ""
        wait_for(lambda: not any(map(is_running, board.words("orphans"))))
        site.let_leases_lapse()
        for name in ("no model", "slow model"):
            board.note(name).unlink(missing_ok=True)
        is_restarted = trial.scenario == "model" and fault.effect == "worker"
        assert not (trial.has_stopped and (fault.is_harmless or is_restarted)), f"it did not ride that out: {failure}"
        if calm.paid:
            trial.paid_twice = len(board.words("paid")) - len(forked(scenario.payments.saved, site))
            most = 0 if fault.is_harmless else scenario.payments.under_way
            assert trial.paid_twice <= most, f"{trial.paid_twice} things were paid for and not saved"
        if fault.damage:
            trial.has_struck &= damage_unfinished(site.project, fault.damage, existing, generator)

        def judge():
            oracles.check_versions(scenario, site, expected.versions)
            oracles.check_rerun(scenario, site, expected.outcomes, calm.paid)
            if trial.seed % _EXPORTED == 0:
                assert oracles.export_digest(scenario, site) in expected.digests, "an export differs"
            if scenario.erases or fault.rival is purge:
                oracles.check_erased(scenario, site)
            return True

        assert forked(judge), "the rerun died"

    def _break_on_disk(self, trial, calm, generator):
        scenario, site, effect = SCENARIOS[trial.scenario], self._sites[DISK], FAULTS[trial.fault].effect
        workers = 1
        if trial.scenario == "model" and (effect in ("worker", "model") or generator.random() < 0.75):
            board.note("slow model").touch()
            number = generator.randint(1, len(calm.paid))
            trial.moment = f"answer {number} of {len(calm.paid)}"
            arm = partial(strikes.strike_at_payment, number, effect, generator)
        elif effect == "worker":
            fatal, lifetime, workers = generator.randrange(calm.rounds), int(2 ** generator.uniform(0, 14)), 2
            trial.moment = f"call {lifetime} of round {fatal} of {calm.rounds}"

            def lifetimes(number, count):
                victim = generator.randrange(count) if number == fatal else None
                return [lifetime if at == victim else None for at in range(count)]

            arm = partial(strikes.watch_rounds, trial.scenario == "exchanges", lifetimes)
        else:
            point = generator.randrange(calm.unpaid if calm.paid and generator.random() < 0.6 else 0, calm.points)
            trial.moment = f"point {point} of {calm.points}"
            folder = site.project.folder
            arm = partial(strikes.watch_points, folder, lambda at: at == point and strikes.strike(effect, generator))

        def broken():
            arm()
            return strikes.attempt(scenario, site, workers)

        return forked(broken)

    def _break_in_s3(self, trial, calm, generator):
        scenario, site, fault = SCENARIOS[trial.scenario], self._sites[trial.site], FAULTS[trial.fault]
        first = 0 if fault.effect == "age_keys" else generator.randrange(calm.requests)
        spoiled = range(first, first + generator.choice(fault.requests))
        workers = 2 if not scenario.payments and generator.random() < 0.2 else 1
        trial.moment = f"request {first} of {calm.requests}, with {workers} workers"

        def broken():
            strikes.watch_rounds(False, lambda _, count: [None] * count)
            return strikes.attempt(scenario, site, workers)

        def meanwhile():
            try:
                site.let_leases_lapse()
                forked(fault.rival, site, 1)
            finally:
                self._servers.release()

        self._expect(trial.site, fault.effect, spoiled)
        try:
            return forked(broken, while_stopped=meanwhile)
        finally:
            self._expect(trial.site)
            trial.moment += "".join(f" ({word})" for word in board.words("struck")[:1])
