import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal

import topicdice as td


def test_transform_is_thread_safe_immediately_after_load(text_factory, tmp_path):
    texts = [f"{text} 电池很耐用 {'快递' * (row % 3)}" for row, text in enumerate(text_factory("fruit", "tools"))]
    fitted_model = td.TopicModel(td.LDA(3, random_state=0)).fit(texts)
    fitted_model.save(tmp_path / "m")
    model, switch_interval = td.load(tmp_path / "m"), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            rows = list(pool.map(lambda text: model.transform([text]), texts))
    finally:
        sys.setswitchinterval(switch_interval)
    assert_array_equal(np.vstack(rows), fitted_model.doc_topic_)


def test_compile_compiles_every_kernel():
    code = """
import gc, pkgutil, importlib, topicdice
topicdice.compile()
from topicdice.backends.cpu.kernels.compiler import _PackageCache
for module in pkgutil.walk_packages(topicdice.__path__, "topicdice."):
    requires_extra = module.name == "topicdice.text.sentence_model"
    if module.name.startswith(("topicdice.backends.cpu.kernels", "topicdice.text")) and not requires_extra:
        importlib.import_module(module.name)
kernels = [item for item in gc.get_objects() if type(item).__name__ == "CPUDispatcher"]
print(*(item.__name__ for item in kernels if isinstance(item._cache, _PackageCache) and not item.signatures))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split() == []
