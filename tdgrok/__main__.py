"""`python -m tdgrok` is `tdgrok`."""

import sys

from tdgrok.cli.main import main

sys.exit(main())
