"""Downloads pretrained weights into the hub's cache: `python -m actionmill.stages.weights NAME...`.

A cluster's nodes often reach no network, so the submitting host does this before any job starts.
"""

import sys

from actionmill.errors import exiting_on_bad_input
from actionmill.models.backbone import Backbone
from actionmill.settings import BackboneOptions, StillsInput

if __name__ == "__main__":
    with exiting_on_bad_input():
        for name in sys.argv[1:]:
            Backbone(BackboneOptions(name=name), StillsInput(frames=1)).load_pretrained()
