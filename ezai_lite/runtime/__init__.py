"""The loop and its steps. Start reading at `loop.py`."""
