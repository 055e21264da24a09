"""Compares released models that hear and see with transformers, and Whisper's speed with whisper.cpp's.

python -m scripts.media PART WEFT FOLDER
"""

import importlib
import sys
from pathlib import Path

part, weft, folder = sys.argv[1:]
sys.exit(not importlib.import_module(f".{part}", __package__).compare(weft, Path(folder)))
