"""Connected components on Spark, by the alternating star algorithm of Kiveris and others (2014)."""

import itertools
from typing import Any

import pyarrow as pa

from calve.catalog.storage import StoredPath, remove, to_path
from calve.jobs.engines.spark_frames import frame_of_files, store_frame
from calve.tables.files import ShardFile

_EDGES = pa.schema([("high", pa.string()), ("low", pa.string())])
_UNSETTLED = """
    SELECT 1 FROM (SELECT high AS node, 2 AS weight FROM {edges} UNION ALL SELECT DISTINCT low, 1 FROM {edges})
    GROUP BY node HAVING sum(weight) > 2 LIMIT 1
"""
# Each node hands its higher neighbours to its lowest one, and then its lower neighbours too.
_ROUND = """
    WITH both_ways AS (SELECT high AS node, low AS other FROM {edges} UNION ALL SELECT low, high FROM {edges}),
    large AS (
        SELECT DISTINCT other AS high, lowest AS low
        FROM (SELECT *, least(node, min(other) OVER (PARTITION BY node)) AS lowest FROM both_ways) WHERE other > node
    )
    SELECT DISTINCT IF(low = lowest, high, low) AS high, lowest AS low
    FROM (SELECT *, min(low) OVER (PARTITION BY high) AS lowest FROM large)
"""


def components(spark: Any, edges: Any, folder: StoredPath) -> Any:
    """Edges (high, low) in which every node but a component's lowest leads straight to that one.

    Each round is stored in `folder`, so that plans stay short and a lost executor costs one round at most.
    """
    earlier: list[ShardFile] = []
    for number in itertools.count():
        files = store_frame(edges, folder / f"round={number}")
        for file in earlier:
            remove(to_path(file.path))
        edges, earlier = frame_of_files(spark, files, _EDGES), files
        if not files or not spark.sql(_UNSETTLED, edges=edges).collect():
            break
        edges = spark.sql(_ROUND, edges=edges)
    return edges
