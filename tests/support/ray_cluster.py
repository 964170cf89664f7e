"""Start a Ray cluster of two nodes, and kill the second when a line arrives on standard input.

`ray start` can't add a node while Ray is confined to loopback, so this uses its Python API.
"""

import os
import sys
import time
from pathlib import Path

from ray.cluster_utils import Cluster

cluster = Cluster()
for name in "head", "worker":
    os.environ.update(NODE=name, CDSC_BENCH_DATA=str(Path(name).resolve()))
    node = cluster.add_node(num_cpus=1, include_dashboard=False, dashboard_agent_listen_port=0)
Path("address").write_text(cluster.address)
sys.stdin.readline()
cluster.remove_node(node, allow_graceful=False)
time.sleep(600)
