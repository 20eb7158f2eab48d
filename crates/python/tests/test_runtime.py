"""The GIL, Ctrl-C, `fork` and the progress bar."""

import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

import numpy as np
import pytest
from pyranet import PyraNetClassifier, audit, load_model
from support import IMAGES, LABELS, ROOT, encode_model

TIMEOUT_SECONDS = 60
ENDLESS_EPOCH_COUNT = 1_000_000


def interrupt_call(call: Callable[[], object], delay_seconds: float = 0.5) -> float:
    """Raises SIGINT from another thread, which needs the GIL, and returns the seconds until `call` has ended."""
    timer = threading.Timer(delay_seconds, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    return time.monotonic() - start - delay_seconds


def wait_until_idle() -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        start = time.process_time()
        time.sleep(0.3)
        if time.process_time() - start < 0.01:
            return
    pytest.fail("the worker threads are still running")


@pytest.mark.parametrize("task", ["fit", "audit", "predict"])
def test_ctrl_c_interrupts_and_the_work_stops(task: str) -> None:
    estimator = PyraNetClassifier(epochs=ENDLESS_EPOCH_COUNT)
    neocognitron = load_model(ROOT / "tests" / "fixtures" / "neocognitron-v2.safetensors")
    many_images = np.tile(IMAGES, (500, 1, 1))
    calls: dict[str, Callable[[], object]] = {
        "fit": lambda: estimator.fit(IMAGES, LABELS),
        "audit": lambda: audit(IMAGES, LABELS, epochs=ENDLESS_EPOCH_COUNT),
        "predict": lambda: neocognitron.predict(many_images),
    }
    assert interrupt_call(calls[task]) < 5
    assert not hasattr(estimator, "classes_")
    wait_until_idle()


def test_threads_share_a_model_and_train_at_once(classifier: PyraNetClassifier) -> None:
    with ThreadPoolExecutor(4) as executor:
        fits = [
            executor.submit(PyraNetClassifier(epochs=8, threads=count).fit, IMAGES[:600], LABELS[:600])
            for count in (1, 3)
        ]
        for probabilities in executor.map(classifier.predict_proba, [IMAGES] * 4):
            np.testing.assert_array_equal(probabilities, classifier.predict_proba(IMAGES))
    assert [encode_model(fit.result()) for fit in fits] == [encode_model(classifier)] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::pyranet.PyraNetWarning")
def test_a_forked_process_trains_and_predicts(classifier: PyraNetClassifier) -> None:
    path = ROOT / "tests" / "fixtures" / "neocognitron-v2.safetensors"
    large_image = np.kron(IMAGES[0], np.ones((200, 200), np.uint8))

    def compute_results() -> list[object]:
        estimators = [classifier, load_model(path), PyraNetClassifier(epochs=1).fit(IMAGES[:200], LABELS[:200])]
        inputs: list[Any] = [IMAGES[:300], IMAGES[:300] / 255, IMAGES[:1], large_image[None]]
        return [estimator.predict_proba(images).tolist() for estimator in estimators for images in inputs]

    expected = compute_results()
    process = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(compute_results() != expected))
    process.start()
    process.join(TIMEOUT_SECONDS)
    process.kill()
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("verbose", "environment", "is_shown"),
    [
        (None, "pipe", False),
        (None, "terminal", True),
        (None, "notebook", True),
        (False, "terminal", False),
        (True, "pipe", True),
    ],
)
def test_the_progress_bar_is_drawn_and_erased(
    verbose: bool | None,
    environment: str,
    is_shown: bool,
    capsys: pytest.CaptureFixture[str],
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    monkeypatch.setattr(sys.stderr, "isatty", lambda: environment == "terminal")
    if environment == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    estimator = PyraNetClassifier(model="pyranet-grey", epochs=ENDLESS_EPOCH_COUNT, verbose=verbose, threads=1)
    interrupt_call(lambda: estimator.fit(IMAGES[:200], LABELS[:200]), delay_seconds=1)
    output = capsys.readouterr().err
    assert ("\rTraining [" in output and output.endswith(" \r")) if is_shown else output == ""
