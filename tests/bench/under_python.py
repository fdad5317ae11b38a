"""under_python.py FRAMES MODULE [FLAG...]: runs `pairs` under so many Python frames."""

import ctypes
import os
import sys


def descend(frames, main, argv):
    return descend(frames - 1, main, argv) if frames > 1 else main(len(argv) - 1, argv)


words = [*map(os.fsencode, sys.argv[2:]), None]
module = ctypes.PyDLL(sys.argv[2])
sys.exit(descend(int(sys.argv[1]) - 1, module.main, (ctypes.c_char_p * len(words))(*words)))
