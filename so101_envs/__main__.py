"""`python -m so101_envs`."""

import sys

from so101_envs.cli import main

sys.exit(main())
