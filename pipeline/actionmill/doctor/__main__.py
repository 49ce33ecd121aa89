"""`python -m actionmill.doctor [MODEL...]`, for a machine without the command's packages."""

import sys

from actionmill.doctor.examination import examine
from actionmill.errors import exiting_on_bad_input
from actionmill.runtime import threads

if __name__ == "__main__":
    threads.limit_spinning()
    with exiting_on_bad_input():
        sys.exit(examine(sys.argv[1:]))
