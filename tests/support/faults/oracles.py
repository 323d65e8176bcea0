"""What must hold after a broken command."""

import json

from decoded import decoded

import calve
from faults import board
from faults.scenarios import ERASED, run

_DIGEST = """
    SELECT '{0}' AS name, md5(string_agg(d::VARCHAR, ' ' ORDER BY id)) AS digest
    FROM (SELECT * EXCLUDE (shard) FROM documents FOR VERSION AS OF '{0}') d
"""


def versions(scenario, site):
    """A hash of each version's rows, by corpus. A copy that cannot be opened has None."""

    def of(corpus):
        try:
            names = [version.name for version in corpus.log()]
        except calve.CalveError as error:
            if scenario.may_be_closed and any(each in str(error) for each in ("calve copy", "There is no")):
                return None
            raise
        found = corpus.sql(" UNION ALL ".join(_DIGEST.format(name) for name in names)).to_pylist()
        return {row["name"]: row["digest"] for row in found}

    return {name: of(site.corpus(name)) for name in scenario.corpora}


def outcome(scenario, site, result):
    """Of a command that has finished with this result."""
    return json.loads(json.dumps({"result": result, "versions": versions(scenario, site)}))


def export_digest(scenario, site):
    return site.corpus(scenario.corpora[-1]).export("check", workers=1).digest


def holding_erased(site):
    folder = site.stored()
    files = (path for path in folder.rglob("*") if path.is_file())
    return [str(path.relative_to(folder)) for path in files if ERASED.encode() in decoded(path).lower()]


def check_versions(scenario, site, allowed):
    """Each command changes a corpus's versions in one commit, so they are all as before it, or all as after."""
    for name, found in versions(scenario, site).items():
        is_closed = found is None and site.destination.get("catalog") == "mock"
        assert is_closed or found in [each[name] for each in allowed], f"the versions of {name} changed: {found}"


def check_erased(scenario, site):
    assert not (files := holding_erased(site)), f"erased text is in {files}"
    for name in scenario.corpora:
        run(site, 1, name)
    assert not (files := holding_erased(site)), f"a later run brought erased text back, in {files}"


def check_rerun(scenario, site, expected, needed):
    """It must pay for just those of the `needed` things that are not saved."""
    missing = sorted(set(needed).difference(scenario.payments.saved(site))) if needed else []
    board.note("paid").write_text("")
    found = outcome(scenario, site, scenario.act(site, 1))
    assert found in expected, f"the rerun differs: {found} is not in {expected}"
    paid = sorted(board.words("paid"))
    assert paid == missing, f"the rerun paid for {len(paid)} things, and {len(missing)} were missing"
    assert not needed or not site.corpus().sql(scenario.payments.doubled).num_rows, "paid work is stored twice"
