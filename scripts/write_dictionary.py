"""Write the list of English words with which an audit tells names from other words.

    python scripts/write_dictionary.py /usr/share/dict/{american,british}-english-large

Those files are SCOWL 2020.12.07, from Debian's packages wamerican-large and wbritish-large.
"""

import lzma
import sys
from pathlib import Path

TARGET = Path(__file__).parents[1] / "src/beamstar/auditing/exposure/scowl.txt.xz"

words = {word for name in sys.argv[1:] for word in Path(name).read_text("utf-8").split()}
kept = sorted(word for word in words if not word.endswith("'s"))
TARGET.write_bytes(lzma.compress("\n".join(kept).encode(), preset=9 | lzma.PRESET_EXTREME))
