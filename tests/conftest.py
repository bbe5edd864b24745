import logging
import os

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # test workers already fill the cores
logging.getLogger("dowhy").setLevel(logging.CRITICAL)
