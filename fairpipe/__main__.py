"""`python -m fairpipe`"""

import sys

from fairpipe.cli import main

sys.exit(main())
