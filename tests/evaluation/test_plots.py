from itertools import combinations

from matplotlib.figure import Figure

from simultrans.evaluation.plots import spread_labels


def overlaps(axes):
    axes.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in axes.texts]
    return sum(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_labels_of_points_that_nearly_coincide_do_not_overlap():
    axes = Figure(layout="constrained").subplots()
    axes.set(xlim=(0, 8), ylim=(15, 30))
    for i in range(6):
        point = 4 + i / 100, 22 - i / 50
        axes.annotate(f"policy-{i}", point, (4, -9), textcoords="offset points", size=7)
    assert overlaps(axes) == 15
    spread_labels(axes)
    assert overlaps(axes) == 0
