"""A Ray cluster of two nodes on this machine, with a core each: python examples/two_nodes.py

It listens on loopback only, takes jobs at http://127.0.0.1:8265, and ends with Ctrl-C or `kill`.
Export RAY_AUTH_MODE and RAY_AUTH_TOKEN first, as docs/cluster.md says.
"""

import os
import signal
import sys
import tempfile
from pathlib import Path

from simultrans.cluster.session import environment, private_environment, scratch_home

if "RAY_AUTH_TOKEN" not in os.environ:
    sys.exit(__doc__)
private = private_environment() | {"RAY_AUTH_TOKEN": os.environ["RAY_AUTH_TOKEN"]}

with tempfile.TemporaryDirectory() as home, environment(private | scratch_home(Path(home))):
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        node = {"num_cpus": 1, "object_store_memory": 1 << 30, "dashboard_agent_listen_port": 0}
        head = {"gcs_server_port": 6379, "include_dashboard": True, "dashboard_port": 8265}
        for own in (head, {"resources": {"other": 1}}):
            # In one folder, each node would replace the other's copy of a job's files.
            cluster.add_node(temp_dir=tempfile.mkdtemp(dir=home, prefix=""), **node, **own)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        print("The cluster is ready.", flush=True)
        signal.pause()
    finally:
        cluster.shutdown()
