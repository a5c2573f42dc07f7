"""`python -m fairpipe`"""

from fairpipe.cli import start

start()
