"""Builds each model that is pickled on standard input, and loads its pretrained weights.

Run before any job, this finds a wrong backbone or a failing download before hours of optical flow.
It also fills the hub's cache for a cluster's nodes, which often reach no network.
"""

import pickle
import sys

from actionmill.errors import exiting_on_bad_input
from actionmill.models.saved import build_network

if __name__ == "__main__":
    with exiting_on_bad_input():
        for model in pickle.load(sys.stdin.buffer):
            network = build_network(model, 2)
            if not model.init_from:
                network.initialise()
