"""Start a Ray cluster of two one-core workers on loopback, print its address, and run until stdin closes."""

import sys
from unittest import mock

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Even with the dashboard and usage reporting off, the API server queries cloud metadata services.
with mock.patch.object(Node, "start_api_server"):
    node_options = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "include_log_monitor": False}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "no_monitor": True, **node_options})
    for _ in range(2):
        cluster.add_node(num_cpus=1, **node_options)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
