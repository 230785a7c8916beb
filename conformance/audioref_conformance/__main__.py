import sys

from audioref_conformance.cli import main

sys.exit(main())
