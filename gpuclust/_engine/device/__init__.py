"""One device: its memory, its threads or streams, and how code is compiled for it. It knows no feature."""
