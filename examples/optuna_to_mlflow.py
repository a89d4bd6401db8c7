"""An Optuna sweep that adds each trial to a project, and ends with an MLflow model.

python examples/optuna_to_mlflow.py --trials 20
"""

import argparse
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import mlflow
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
    current = client.project(project)
    members = {m.model: models[m.model].fit(X, y) for m in current.best.ensemble.lineup}
    return log_model(project, client.export(current.job_id, "python"), members)


def log_model(name, exported, members):
    """Log the exported Python file with the fitted members, which together need no qprune."""
    with TemporaryDirectory() as folder:
        files = {"ensemble": f"{folder}/ensemble.py", "members": f"{folder}/members.joblib"}
        Path(files["ensemble"]).write_text(exported, encoding="utf-8")
        joblib.dump(members, files["members"])
        return mlflow.pyfunc.log_model(
            name=name,
            python_model=str(Path(__file__).with_name("mlflow_model.py")),
            artifacts=files,
            pip_requirements=[f"{p}=={version(p)}" for p in ("scikit-learn", "numpy", "joblib")],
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
    accuracy = (mlflow.pyfunc.load_model(uri).predict(X_test) == y_test).mean()
    print(f"The accuracy of {uri} on {len(y_test)} new rows is {accuracy:.3f}.")


if __name__ == "__main__":
    main()
