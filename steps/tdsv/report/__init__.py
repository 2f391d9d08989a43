"""report.html and its pictures."""

import logging

# As it loads, matplotlib complains of a home folder that it cannot write to, and then does well without one.
logging.getLogger("matplotlib").setLevel(logging.ERROR)
