"""Write oof.csv: 18 models' out-of-fold probabilities that a tumour is malignant.

The data is Breast Cancer Wisconsin (Diagnostic) by Wolberg, Mangasarian, Street and Street
(UCI Machine Learning Repository, CC BY 4.0), as it ships with scikit-learn.
"""

import csv
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from qprune.demo.training import classifiers, out_of_fold


def main() -> None:
    features, benign = load_breast_cancer(return_X_y=True)
    library = out_of_fold("binary", ("benign", "malignant"), classifiers(), features, 1 - benign)
    with Path(__file__).with_name("oof.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "label", *library.models])
        for row, label in enumerate(library.labels):
            probabilities = [f"{value:.4f}" for value in library.predictions[:, row]]
            writer.writerow([row, library.classes[label], *probabilities])


if __name__ == "__main__":
    main()
