import pytest

from simultrans.cluster.placement import Need, Node, check_fits
from simultrans.errors import UserError
from simultrans.nmt.server import gpu_share


def test_too_much_in_all_is_refused_with_the_arithmetic():
    needs = [Need("env runners", 3, 1), Need("learners", 0, 1), Need("NMT servers", 2, 2)]
    check_fits(needs, [Node(4, 0), Node(3, 0)])
    sum_ = r"needs 7 CPUs \(3 × 1 for env runners \+ 2 × 2 for NMT servers\).* has 6"
    with pytest.raises(UserError, match=sum_):
        check_fits(needs, [Node(4, 0), Node(2, 0)])


@pytest.mark.parametrize(
    ("need", "nodes"),
    [(Need("servers", 3, 0, 0.6), [Node(1, 2)]), (Need("servers", 3, 2), [Node(3, 0), Node(3, 0)])],
    ids=["across-gpus", "across-nodes"],
)
def test_enough_in_all_but_split_the_wrong_way(need, nodes):
    with pytest.raises(UserError, match="Only 2 of 3 servers fit"):
        check_fits([need], nodes)


@pytest.mark.parametrize("gpus", [1, 2, 3])
def test_the_automatic_gpu_share_always_fits(gpus):
    for servers in range(1, 12):
        assert gpu_share(servers, gpus) > 0 == gpu_share(servers, 0)
        check_fits([Need("servers", servers, 0, gpu_share(servers, gpus))], [Node(0, gpus)])
