"""Real data to try things on, from the copies that scikit-learn ships."""

import pandas as pd

from rmtdist.checks import one_of

LABEL_COLUMNS = {"digits": "digit", "iris": "species", "wine": "cultivar"}


def example_table(name: str) -> pd.DataFrame:
    """The table "digits", "iris" or "wine", with each sample's class in the last column."""
    name = one_of("name", name, LABEL_COLUMNS)
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    values = data.data.astype("uint8") if name == "digits" else data.data
    table = pd.DataFrame(values, columns=data.feature_names)
    table[LABEL_COLUMNS[name]] = data.target_names[data.target]
    return table
