"""An Optuna sweep that adds each trial to a project, and ends with an MLflow model.

python examples/optuna_to_mlflow.py --trials 20
"""

import argparse

import mlflow.sklearn
import optuna
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline

import qprune


def suggest_model(trial):
    features = PCA(trial.suggest_int("components", 10, 40), svd_solver="full")
    if trial.suggest_categorical("kind", ["linear", "quadratic"]) == "linear":
        model = LogisticRegression(C=trial.suggest_float("C", 0.001, 1, log=True), max_iter=1000)
    else:
        model = QuadraticDiscriminantAnalysis(reg_param=trial.suggest_float("shrinkage", 0, 0.9))
    return make_pipeline(features, model)


def sweep(client, project, trials, X, y):
    """The URI of an MLflow model that runs the project's ensemble."""
    models, dataset = {}, None

    def objective(trial):
        nonlocal dataset
        name = f"trial{trial.number}"
        models[name] = suggest_model(trial)
        values = cross_val_predict(models[name], X, y, cv=3, method="predict_proba")
        metadata = {name: trial.params}
        if dataset is None:
            dataset = client.upload({name: values}, y, metadata=metadata)
        else:
            dataset = client.add_models(dataset.id, {name: values}, metadata=metadata)
        client.wait(client.submit(dataset.id, project=project, max_members=3).id)
        return log_loss(y, values)

    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0)).optimize(objective, trials)
    recipe = client.project(project).best.ensemble
    predictor = recipe.to_sklearn({m.model: models[m.model].fit(X, y) for m in recipe.members})
    trusted = ["qprune.estimators.fitted.FittedClassifier"]
    return mlflow.sklearn.log_model(
        predictor, name=project, skops_trusted_types=trusted, extra_pip_requirements=["qprune"]
    ).model_uri


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", default="http://localhost:8000")
    parser.add_argument("--project", default="digits", help="Use a new name for each sweep.")
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()

    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    with qprune.Client(arguments.url) as client:
        uri = sweep(client, arguments.project, arguments.trials, X, y)
    model = mlflow.sklearn.load_model(uri)
    print(f"{uri} runs {model.recipe['source']['models']}")
    print(f"Its accuracy on {len(y_test)} new rows is {model.score(X_test, y_test):.3f}.")


if __name__ == "__main__":
    main()
