"""Libraries of real models, trained on data that ships with scikit-learn."""

from sklearn import datasets, ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from qprune.demo.training import classifiers, out_of_fold


def train_library(task):
    """On breast cancer (binary), digits (multiclass) or diabetes (regression)."""
    if task == "binary":
        features, benign = datasets.load_breast_cancer(return_X_y=True)
        return out_of_fold(task, ("benign", "malignant"), classifiers(), features, 1 - benign)
    if task == "multiclass":
        digits = datasets.load_digits(return_X_y=True)
        return out_of_fold(task, tuple("0123456789"), classifiers(), *digits)
    return out_of_fold(task, (), regressors(), *datasets.load_diabetes(return_X_y=True))


def regressors():
    """Sixteen regressors, by name."""
    models = {
        "least_squares": linear_model.LinearRegression(),
        "ridge": linear_model.Ridge(50),
        "lasso": linear_model.Lasso(0.03),
        "huber": linear_model.HuberRegressor(max_iter=500),
        "splines": make_pipeline(SplineTransformer(n_knots=4), linear_model.Ridge(3)),
        "kernel_ridge": KernelRidge(kernel="rbf", gamma=0.02),
        "knn_5": neighbors.KNeighborsRegressor(5),
        "knn_25": neighbors.KNeighborsRegressor(25, weights="distance"),
        "svm_linear": svm.SVR(kernel="linear", C=0.1),
        "svm_rbf": svm.SVR(C=0.5),
        "tree_shallow": tree.DecisionTreeRegressor(max_depth=3),
        "tree_deep": tree.DecisionTreeRegressor(min_samples_leaf=5),
        "random_forest": ensemble.RandomForestRegressor(30, min_samples_leaf=3, max_features=0.3),
        "extra_trees": ensemble.ExtraTreesRegressor(30, min_samples_leaf=3),
        "boosting": ensemble.GradientBoostingRegressor(n_estimators=50, max_depth=2),
        "mlp": neural_network.MLPRegressor(
            hidden_layer_sizes=(16,), learning_rate_init=0.02, alpha=1, tol=1e-3
        ),
    }
    return {
        name: TransformedTargetRegressor(
            make_pipeline(StandardScaler(), model), transformer=StandardScaler()
        )
        for name, model in models.items()
    }
