"""Error on the windows of real scans and on their photo versions."""

import numpy as np
from PIL import Image

from benchmarks.welllog.cases import digitize_rows, parser, print_table
from selecttta_welllog import curve_error


def main() -> None:
    flags = parser(__doc__).parse_args()
    rows, errors = [], []
    for labels in sorted((flags.data / "welllog" / "windows").glob("*.csv")):
        labelled_rows, columns = np.loadtxt(labels, delimiter=",", skiprows=1, unpack=True)
        pair = []
        for suffix in (".png", ".photo.jpg"):
            image = Image.open(labels.with_suffix(suffix))
            whole = {"track": (0, image.width), "fixed_edges": True, "curve": "X::0:1"}
            traced = digitize_rows(image, image.height, model=flags.model, **whole)["X"]
            pair.append(curve_error(traced[labelled_rows.astype(int)], columns / image.width))
        errors.append(pair)
        rows.append([labels.stem, *(f"{error.mae:.4f} ({error.coverage:.1%})" for error in pair)])
    rows.append(["mean", *(f"{mae:.4f} ({coverage:.1%})" for mae, coverage, _ in np.mean(errors, axis=0))])
    print_table(["Window", "Scan", "Photo version"], rows)


if __name__ == "__main__":
    main()
