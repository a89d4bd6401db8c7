"""Write digits.csv.gz: 18 models' out-of-fold probabilities for 1,347 handwritten digits.

These are the predictions that `qprune serve --demo` uploads, rounded. The data is Optical
Recognition of Handwritten Digits by Alpaydin and Kaynak (UCI Machine Learning Repository,
CC BY 4.0), as it ships with scikit-learn.
"""

import csv
import gzip
import io
from pathlib import Path

from qprune.demo.training import train_digits


def rounded(probability: float) -> str:
    """Never down to 0, which would inflate a single model's log loss and flatter the ensemble."""
    return f"{probability:.0e}" if 0 < probability < 0.001 else f"{round(probability, 4):g}"


def main() -> None:
    library, _, _ = train_digits()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [f"{model}_{digit}" for model in library.models for digit in library.classes]
    writer.writerow(["label", *columns])
    for row, label in enumerate(library.labels):
        probabilities = map(rounded, library.predictions[:, row].flat)
        writer.writerow([library.classes[label], *probabilities])
    # With no time in the header, the same predictions give the same file.
    packed = gzip.compress(text.getvalue().encode(), mtime=0)
    Path(__file__).with_name("digits.csv.gz").write_bytes(packed)


if __name__ == "__main__":
    main()
