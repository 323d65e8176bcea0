import sys

from calve.cli import main

sys.exit(main())
