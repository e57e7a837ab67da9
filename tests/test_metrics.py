import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score

from echokind.metrics import auc, mean_recall, recall_interval, recalls

# Each draws the accuracies of some groups.
LAWS = {
    "alike": lambda rng, n: np.full(n, 0.9),
    "varied": lambda rng, n: rng.beta(8, 2, n),
    "widely varied": lambda rng, n: rng.beta(1.6, 0.4, n),
    "one in ten fails": lambda rng, n: np.where(rng.random(n) < 0.1, 0.3, 0.99),
}


def intervals(law, n_groups, one_class_each, n_trials=200):
    rng, found = np.random.default_rng(0), []
    for _ in range(n_trials):
        groups = np.repeat(np.arange(n_groups), rng.integers(20, 80, n_groups))
        truth = (groups if one_class_each else np.arange(len(groups))) % 3
        predicted = np.where(rng.random(len(groups)) < law(rng, n_groups)[groups], truth, truth + 1)
        found.append(recall_interval(truth, predicted, groups))
    return np.array(found).T


def test_recall_and_auc_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth, predicted = rng.choice(4, (2, 300), p=[0.6, 0.2, 0.15, 0.05])
    assert mean_recall(truth, predicted) == pytest.approx(balanced_accuracy_score(truth, predicted))
    assert recalls(truth, predicted, range(4)) == pytest.approx(recall_score(truth, predicted, average=None))
    scores = rng.integers(0, 5, 300) + (truth > 0)  # with many ties
    assert auc(scores[truth == 0], scores[truth > 0]) == pytest.approx(roc_auc_score(truth > 0, scores))


@pytest.mark.parametrize("one_class_each", [False, True])
@pytest.mark.parametrize("name", LAWS)
def test_the_interval_covers_the_true_accuracy_with_ten_groups(name, one_class_each):
    true = LAWS[name](np.random.default_rng(1), 200_000).mean()
    low, high = intervals(LAWS[name], 10, one_class_each)
    assert np.mean((low <= true) & (true <= high)) >= 0.9


@pytest.mark.parametrize("n_groups", [10, 40])
def test_the_interval_is_little_wider_than_the_spread_of_groups_requires(n_groups):
    low, high = intervals(LAWS["varied"], n_groups, False, 50)
    deviation = np.sqrt((0.8 * 0.2 / 11 + 0.8 * 0.2 / 50) / n_groups)
    assert 1 < np.mean(high - low) / (2 * 1.96 * deviation) < 1.45


def test_too_few_groups_give_no_interval():
    truth = np.arange(120) % 2
    assert recall_interval(truth, truth, np.arange(120) // 30) is None
    assert recall_interval(truth, truth, np.where(truth, np.arange(120), -1)) is None
