import sys

from spscore.cli.main import main

sys.exit(main())
