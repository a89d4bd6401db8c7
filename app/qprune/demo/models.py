"""Untrained scikit-learn models that differ in kind, strength and cost."""

from typing import Any

from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def classifiers() -> dict[str, Any]:
    """Eighteen classifiers that give probabilities, by name."""
    return {
        "logistic": _scaled(linear_model.LogisticRegression(max_iter=500)),
        "logistic_shrunk": _scaled(linear_model.LogisticRegression(C=0.01)),
        "logistic_pca": _scaled(PCA(5), linear_model.LogisticRegression(max_iter=500)),
        "lda": _scaled(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)),
        "qda": _scaled(PCA(10), QuadraticDiscriminantAnalysis(reg_param=0.1)),
        "gaussian_nb": _scaled(GaussianNB(var_smoothing=0.01)),
        "bernoulli_nb": _scaled(BernoulliNB()),
        "knn_3": _scaled(neighbors.KNeighborsClassifier(3)),
        "knn_25": _scaled(neighbors.KNeighborsClassifier(25, weights="distance")),
        "svm_linear": _scaled(_calibrated(svm.SVC(kernel="linear", C=0.1))),
        "svm_rbf": _scaled(_calibrated(svm.SVC(C=3))),
        "tree_shallow": tree.DecisionTreeClassifier(max_depth=3),
        "tree_deep": tree.DecisionTreeClassifier(min_samples_leaf=3),
        "random_forest": ensemble.RandomForestClassifier(30),
        "extra_trees": ensemble.ExtraTreesClassifier(30),
        "adaboost": ensemble.AdaBoostClassifier(
            tree.DecisionTreeClassifier(max_depth=2, max_features="sqrt"), n_estimators=30
        ),
        "boosting": ensemble.GradientBoostingClassifier(
            n_estimators=25, learning_rate=0.25, max_features="sqrt"
        ),
        "mlp": _scaled(
            neural_network.MLPClassifier((32,), learning_rate_init=0.02, alpha=0.1, tol=1e-3)
        ),
    }


def _scaled(*steps: Any) -> Any:
    return make_pipeline(StandardScaler(), *steps)


def _calibrated(model: Any) -> Any:
    return CalibratedClassifierCV(model, cv=3, ensemble=False)
