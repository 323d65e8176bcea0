import sys

from calve.cli import start

sys.exit(start())
