"""The Python API. The command line is a thin layer over it.

Each method imports what it needs, so that a query does not wait for the machinery of a run.
"""

from calve.api.delivery import Delivery
from calve.api.maintenance import Maintenance
from calve.api.models import Models
from calve.api.reading import Querying


class Corpus(Models, Querying, Delivery, Maintenance):
    """A corpus in a warehouse or a catalog. Nothing is opened or created until a method needs it.

    `name` may be left out when the job names the corpus, or when there is only one. `warehouse` is a folder, by
    default $CALVE_WAREHOUSE or ./warehouse; `catalog` instead names a catalog in PyIceberg's configuration.
    """
