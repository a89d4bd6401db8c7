"""The MLflow model that optuna_to_mlflow.py logs. It needs no qprune."""

from pathlib import Path

import joblib
import mlflow
import numpy as np


class Ensemble(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        self.ensemble = {}
        exec(Path(context.artifacts["ensemble"]).read_text(encoding="utf-8"), self.ensemble)
        self.members = joblib.load(context.artifacts["members"])

    def predict(self, context, model_input, params=None):
        functions = {name: model.predict_proba for name, model in self.members.items()}
        classes = next(iter(self.members.values())).classes_
        names = self.ensemble["predict"](functions, classes, X=model_input)
        labels = {str(label): label for label in classes}
        return np.array([labels[name] for name in names])


mlflow.models.set_model(Ensemble())
