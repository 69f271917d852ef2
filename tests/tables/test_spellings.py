"""A table opens as it was saved, however its formulas and parameters are spelt."""

import numpy as np

import symjac as sj


def test_a_capital_parameter_and_a_minus_sign_survive_saving(tmp_path):
    table = sj.table("max(x, −Q*x)", "gain_rms", Q=np.array([0.1], dtype=np.float32), output=tmp_path / "t.csv")
    assert sj.read_table(tmp_path / "t.csv").rows == table.rows
    assert table["Q"] == [repr(float(np.float32(0.1)))]
