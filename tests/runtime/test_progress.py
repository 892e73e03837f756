import sys
import threading
from types import SimpleNamespace

import numpy as np

from rmtdist.data import open_samples
from rmtdist.runtime import progress


def test_reading_text_is_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", -1)
    np.savetxt(tmp_path / "x.csv", np.eye(3), delimiter=",")
    open_samples(tmp_path / "x.csv")
    assert "Reading x.csv: 100%" in capsys.readouterr().err


def test_a_notebook_gets_one_line_even_before_the_first_step(monkeypatch):
    shown, opened = [], threading.Event()

    def display(content, **_):
        shown.append(content["text/plain"])
        opened.set()
        return SimpleNamespace(update=display)

    monkeypatch.setattr(progress, "_SECONDS_BEFORE_BAR", 0)
    monkeypatch.setitem(sys.modules, "ipykernel", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    with progress.stage("Compiling", 2):
        assert opened.wait(30)
    assert shown == ["Compiling: started", ""]
